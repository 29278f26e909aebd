// llama_logits GGUF OUT PROMPT_LENGTH ID...: writes llama.cpp's logits, as rows of f32, for each
// token after the prompt. The prompt takes one step and each later token its own, as in an answer.

#include <llama.h>

#include <fstream>
#include <iostream>
#include <string>

static int fail(const char *why) {
    std::cerr << why << '\n';
    return 1;
}

int main(int argc, char **argv) {
    if (argc < 5) return fail("usage: llama_logits GGUF OUT PROMPT_LENGTH ID...");
    const int prompt_length = std::stoi(argv[3]), length = argc - 4;
    char **ids = argv + 4;

    llama_backend_init();
    llama_model *model = llama_model_load_from_file(argv[1], llama_model_default_params());
    if (!model) return fail("cannot load the model");
    llama_context_params settings = llama_context_default_params();
    settings.n_ctx = length;
    settings.n_threads = settings.n_threads_batch = 1;
    llama_context *context = llama_init_from_model(model, settings);
    if (!context) return fail("cannot make a context");
    const auto row_bytes = sizeof(float) * llama_vocab_n_tokens(llama_model_get_vocab(model));

    std::ofstream out(argv[2], std::ios::binary);
    llama_batch_ext *batch = llama_batch_ext_init(context);
    for (llama_pos position = 0; position + 1 < length; position++) {
        const int index = llama_batch_ext_add_token(batch, 0, std::stoi(ids[position]));
        if (index < 0) return fail("cannot add a token");
        llama_batch_ext_set_pos(batch, index, &position);
        if (position + 1 < prompt_length) continue;
        llama_batch_ext_set_output_logits(batch, index, true);
        if (llama_process(context, LLAMA_PROCESS_TYPE_DECODE, batch)) return fail("a step failed");
        out.write(reinterpret_cast<char *>(llama_get_logits_ith(context, index)), row_bytes);
        llama_batch_ext_clear(batch);
    }
    return out.flush() ? 0 : fail("cannot write the logits");
}
