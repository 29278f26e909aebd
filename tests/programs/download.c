// A download that is followed, cancelled and taken up again. The test serves the hub.
//
//   download HUB_NAME BACKEND QUESTION

#include "progress.h"
#include "requests.h"

int main(int argc, char **argv) {
    REQUIRE(argc == 4);
    ocelli_options *options = exact_options(argv[2]);
    ocelli_cancel *cancel;
    ocelli_model *model = NULL;
    OK(ocelli_cancel_new(&cancel));
    watcher seen = {.task = OCELLI_TASK_DOWNLOAD, .cancel = cancel};
    OK(ocelli_options_set_cancel(options, cancel));
    OK(ocelli_options_set_progress_callback(options, watch, &seen));
    FAILS(ocelli_model_load(OCELLI_TEXT(argv[1]), options, &model), CANCELLED, "");
    REQUIRE(!model && strstr(seen.name, "tokenizer.json") && seen.done < seen.total);
    ocelli_cancel_free(cancel);

    seen = (watcher){.task = OCELLI_TASK_DOWNLOAD};
    OK(ocelli_options_set_cancel(options, NULL));
    ocelli_model_free(load(argv[1], options));
    REQUIRE(seen.finished >= 3 && seen.done == seen.total);

    seen = (watcher){.task = OCELLI_TASK_DOWNLOAD};
    model = load(argv[1], options);
    REQUIRE(seen.total == 0);
    print_answer(model, argv[3], options);
    ocelli_model_free(model);
    ocelli_options_free(options);
    return 0;
}
