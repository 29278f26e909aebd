// Each limit, passed and moved, from a thread with a 256 KB stack, under caps on memory and time.
// An input that was read or copied before its refusal would break a cap.
//
//   limits MODEL BACKEND QUESTION EMPTY_FOLDER

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "callers.h"

enum { MEMORY = 700 << 20, SECONDS = 60, VAST = 1 << 30, TEXT_BYTES = 1 << 20 };

static char **arguments;
static ocelli_model *model;
// Zeros that take no memory.
static const char *vast;
static char text[TEXT_BYTES];

static void set_limit(const char *name, uint64_t value) {
    OK(ocelli_set_limit(OCELLI_TEXT(name), value));
}

// Makes `call` fail at `low` and pass at `high`, and then puts the limit back.
#define MOVES(name, low, high, code, call)                                                         \
    do {                                                                                           \
        uint64_t usual;                                                                            \
        OK(ocelli_limit(OCELLI_TEXT(name), &usual));                                               \
        set_limit(name, low);                                                                      \
        FAILS(call, code, name);                                                                   \
        set_limit(name, high);                                                                     \
        OK(call);                                                                                  \
        set_limit(name, usual);                                                                    \
    } while (0)

// Runs a request to its end, with one more option unless `name` is null. Frees `messages`.
static ocelli_error *attempt(ocelli_messages *messages, const char *name, const char *value) {
    ocelli_options *options = exact_options(arguments[2]);
    ocelli_generation *generation = NULL;
    ocelli_error *error = NULL;
    if (name) error = ocelli_options_set_string(options, OCELLI_TEXT(name), OCELLI_TEXT(value));
    if (!error) error = ocelli_model_generate(model, messages, options, &generation);
    if (!error) error = drain(generation);
    ocelli_generation_free(generation);
    ocelli_options_free(options);
    ocelli_messages_free(messages);
    return error;
}

static ocelli_error *say(const char *words) { return attempt(question(NULL, words), NULL, NULL); }

static ocelli_error *constrain(const char *name, const char *value) {
    return attempt(question(NULL, "Hi"), name, value);
}

// A BMP file of 1,024 bytes whose header claims this size.
static ocelli_error *show(uint32_t width, uint32_t height) {
    uint8_t file[1024] = {'B', 'M', [10] = 54, [14] = 40, [26] = 1, [28] = 24};
    for (unsigned at = 0; at < 4; at++) {
        file[18 + at] = (uint8_t)(width >> 8 * at);
        file[22 + at] = (uint8_t)(height >> 8 * at);
    }
    ocelli_image *image;
    ocelli_error *error = ocelli_image_from_bytes(file, sizeof file, &image);
    return error ? error : attempt(question(image, "Hi"), NULL, NULL);
}

// `text` becomes `start`, `count` times `each`, and `end`. Those two may print a number and the
// next.
static const char *repeated(const char *start, const char *each, int count, const char *end) {
    int length = sprintf(text, "%s", start);
    for (int at = 0; at <= count; at++) {
        REQUIRE(length < TEXT_BYTES - 200);
        length += sprintf(text + length, at < count ? each : end, at, at + 1);
    }
    return text;
}

static const char *references(int links) {
    return repeated("{\"$ref\":\"#/$defs/0\",\"$defs\":{", "\"%d\":{\"$ref\":\"#/$defs/%d\"},",
                    links, "\"%d\":{\"type\":\"null\"}}}");
}

static const char *rules(int links) {
    return repeated("start: r0\n", "r%d: \"a\" r%d\n", links, "r%d: \"b\"");
}

static const char *arrays(int levels) {
    repeated("", "{\"type\":\"array\",\"items\":", levels - 1, "{");
    char *end = text + strlen(text);
    memset(end, '}', (size_t)levels);
    end[levels] = 0;
    return text;
}

static void pictures(void) {
    ocelli_image *image;
    const uint8_t *bytes = (const uint8_t *)vast;
    FAILS(ocelli_image_from_bytes(bytes, VAST, &image), LIMIT_EXCEEDED, "image_bytes");
    FAILS(ocelli_image_from_pixels(OCELLI_PIXELS_GREY, 32000, 32000, bytes, VAST, 32000, &image),
          LIMIT_EXCEEDED, "image_pixels");
    FAILS(ocelli_image_from_pixels(OCELLI_PIXELS_GREY, VAST / 8, 1, bytes, VAST, VAST / 8, &image),
          LIMIT_EXCEEDED, "on a side");
    FAILS(show(60000, 60000), LIMIT_EXCEEDED, "image_pixels");
    // These are within the limit, and more than this process may have.
    FAILS(show(16000, 16000), LIMIT_EXCEEDED, "memory");
    FAILS(ocelli_image_from_pixels(OCELLI_PIXELS_GREY, 16000, 16000, bytes, VAST, 16000, &image),
          LIMIT_EXCEEDED, "memory");
    MOVES("image_bytes", 1023, 1024, LIMIT_EXCEEDED, show(4, 4));
    MOVES("image_pixels", 15, 16, LIMIT_EXCEEDED, show(4, 4));
}

static void prompts(void) {
    ocelli_messages *messages = question(NULL, "");
    FAILS(ocelli_messages_add_text(messages, vast, VAST), LIMIT_EXCEEDED, "prompt_bytes");
    repeated("", "1234567890", 100000, "");
    for (int part = 0; part < 10; part++) OK(ocelli_messages_add_text(messages, OCELLI_TEXT(text)));
    FAILS(attempt(messages, NULL, NULL), LIMIT_EXCEEDED, "prompt_bytes");
    FAILS(say(text), CONTEXT_OVERFLOW, "context of 2048");

    messages = question(NULL, "");
    for (int turn = 0; turn < 200000; turn++)
        OK(ocelli_messages_begin_turn(messages, OCELLI_ROLE_USER));
    FAILS(attempt(messages, NULL, NULL), LIMIT_EXCEEDED, "messages and parts");

    ocelli_messages *both[2] = {question(NULL, "12345"), question(NULL, "12345")};
    int next = 0;
    MOVES("prompt_bytes", 4, 5, LIMIT_EXCEEDED, attempt(both[next++], NULL, NULL));
    MOVES("context_tokens", 40, 100, CONTEXT_OVERFLOW, say(repeated("", "1", 40, "")));
    MOVES("template_steps", 10, 10000, LIMIT_EXCEEDED, say("Hi"));
}

static void constraints(void) {
    ocelli_options *options = exact_options(arguments[2]);
    FAILS(ocelli_options_set_string(options, OCELLI_TEXT("grammar"), vast, VAST), LIMIT_EXCEEDED,
          "limit");
    FAILS(ocelli_options_set_json(options, OCELLI_TEXT("json_schema"), vast, VAST), LIMIT_EXCEEDED,
          "limit");
    FAILS(ocelli_options_set_string(options, OCELLI_TEXT("json_schema"), vast, 2 << 20),
          LIMIT_EXCEEDED, "constraint_bytes");
    repeated("[", "\"stop %d\",", 3000, "\"\\n\"]");
    FAILS(ocelli_options_set_json(options, OCELLI_TEXT("stop_strings"), OCELLI_TEXT(text)),
          LIMIT_EXCEEDED, "stop_strings");
    ocelli_options_free(options);

    FAILS(constrain("json_schema", references(10000)), LIMIT_EXCEEDED, "constraint_chain");
    FAILS(constrain("grammar", rules(10000)), LIMIT_EXCEEDED, "constraint_chain");
    FAILS(constrain("json_schema", arrays(100)), LIMIT_EXCEEDED, "constraint_nesting");
    FAILS(constrain("json_schema", arrays(30000)), INVALID_CONSTRAINT, "recursion limit");
    FAILS(constrain("grammar", repeated("start: ", "(", 100000, "")), LIMIT_EXCEEDED,
          "constraint_nesting");
    FAILS(constrain("regex", repeated("", "(", 100000, "")), INVALID_CONSTRAINT,
          "regular expression");
    FAILS(constrain("json_schema", repeated("{\"properties\":{", "\"%d\":{},", 1000, "\"\":{}}}")),
          LIMIT_EXCEEDED, "properties");
    FAILS(constrain("json_schema", "{\"$ref\":\"#\"}"), INVALID_CONSTRAINT, "$ref");
    OK(constrain("regex", "a{1000000000}"));

    // Up to the ceilings, which the stacks must hold.
    MOVES("constraint_bytes", 2, 3, LIMIT_EXCEEDED, constrain("regex", "abc"));
    MOVES("constraint_nesting", 119, 120, LIMIT_EXCEEDED, constrain("json_schema", arrays(120)));
    MOVES("constraint_chain", 4095, 4096, LIMIT_EXCEEDED,
          constrain("json_schema", references(1365)));
    MOVES("constraint_chain", 4095, 4096, LIMIT_EXCEEDED, constrain("grammar", rules(4094)));
    FAILS(ocelli_set_limit(OCELLI_TEXT("constraint_chain"), 4097), INVALID_ARGUMENT, "4096");
    FAILS(ocelli_set_limit(OCELLI_TEXT("image_bytes"), 0), INVALID_ARGUMENT, "from 1");
    FAILS(ocelli_set_limit(OCELLI_TEXT("bytes"), 1), INVALID_ARGUMENT, "image_bytes");
}

static void configs(void) {
    sprintf(text, "%s/config.json", arguments[4]);
    FILE *file = fopen(text, "w");
    REQUIRE(file && fputs("{\"model_type\": \"llama\", \"head_dim\": 16000000}", file) > 0);
    REQUIRE(fclose(file) == 0);
    ocelli_model *absurd;
    FAILS(ocelli_model_load(OCELLI_TEXT(arguments[4]), NULL, &absurd), LIMIT_EXCEEDED, "head_dim");
}

static void *try_all(void *unused) {
    ocelli_options *options = exact_options(arguments[2]);
    set_int(options, "threads", 1);
    model = load(arguments[1], options);
    pictures();
    prompts();
    constraints();
    configs();
    print_answer(model, arguments[3], options);
    ocelli_model_free(model);
    ocelli_options_free(options);
    return unused;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 5);
    arguments = argv;
    vast = mmap(NULL, VAST, PROT_READ, MAP_PRIVATE, open("/dev/zero", O_RDONLY), 0);
    const struct rlimit memory = {MEMORY, MEMORY}, time = {SECONDS, SECONDS};
    REQUIRE(vast != MAP_FAILED && !setrlimit(RLIMIT_DATA, &memory) &&
            !setrlimit(RLIMIT_CPU, &time));
    together(1, try_all);
    return 0;
}
