// Calls, their results and reasoning, without a JSON parser.
//
//   tools THINKING_MODEL BACKEND

#include "requests.h"

#define RED "{\"colour\": \"red\"}"

// The model wants nothing but "a", so it thinks "aaaa", and then writes what it must.
static ocelli_options *thinking(const char *backend, const char *tool_choice) {
    const char *tools = "[{\"name\": \"paint\", \"parameters\": {\"type\": \"object\", "
                        "\"properties\": {\"colour\": {\"enum\": [\"red\"]}}, "
                        "\"required\": [\"colour\"]}}]";
    ocelli_options *options = exact_options(backend);
    OK(ocelli_options_set_json(options, OCELLI_TEXT("tools"), OCELLI_TEXT(tools)));
    OK(ocelli_options_set_json(options, OCELLI_TEXT("logit_bias"), OCELLI_TEXT("{\"67\": 100}")));
    set_string(options, "tool_choice", tool_choice);
    set_int(options, "reasoning_budget", 4);
    set_int(options, "max_new_tokens", 100);
    return options;
}

typedef struct {
    char reasoning[32], text[32];
    size_t calls, deltas;
} pulled;

static pulled pull(ocelli_generation *generation) {
    pulled all = {.calls = 0};
    ocelli_delta delta = {.size = 0};
    FAILS(ocelli_generation_next_delta(generation, &delta), INVALID_ARGUMENT, "sizeof");
    for (delta.size = sizeof delta; !delta.has_ended; all.deltas += !delta.has_ended) {
        OK(ocelli_generation_next_delta(generation, &delta));
        size_t gained = delta.reasoning_length + delta.text_length + delta.tool_call_count;
        REQUIRE((gained == 0) == delta.has_ended && delta.first_tool_call == all.calls);
        strncat(all.reasoning, delta.reasoning, delta.reasoning_length);
        strncat(all.text, delta.text, delta.text_length);
        all.calls += delta.tool_call_count;
    }
    return all;
}

// Frees `generation`.
static void add_answer_and_result(ocelli_messages *messages, ocelli_generation *generation) {
    const char *reasoning;
    ocelli_tool_call call = {.size = sizeof call};
    OK(ocelli_generation_reasoning(generation, &reasoning, NULL));
    OK(ocelli_generation_tool_call(generation, 0, &call));
    REQUIRE(!strcmp(reasoning, "aaaa") && strlen(call.id) == 9 && !strcmp(call.name, "paint"));
    REQUIRE(strlen(call.arguments) == call.arguments_length && call.arguments[0] == '{');
    REQUIRE(strstr(call.arguments, "\"colour\"") && strstr(call.arguments, "\"red\""));

    OK(ocelli_messages_begin_turn(messages, OCELLI_ROLE_ASSISTANT));
    OK(ocelli_messages_add_reasoning(messages, OCELLI_TEXT(reasoning)));
    OK(ocelli_messages_add_tool_call(messages, OCELLI_TEXT(call.id), OCELLI_TEXT(call.name),
                                     OCELLI_TEXT(call.arguments)));
    OK(ocelli_messages_begin_tool_result(messages, OCELLI_TEXT(call.id)));
    OK(ocelli_messages_add_text(messages, OCELLI_TEXT("Painted.")));
    FAILS(ocelli_generation_tool_call(generation, 1, &call), INVALID_ARGUMENT, "has 1 calls");
    ocelli_generation_free(generation);
}

static void a_round_trip(const ocelli_model *model, ocelli_options *options) {
    ocelli_messages *messages = question(NULL, "Well?");
    ocelli_session *session;
    ocelli_generation *generation;
    ocelli_usage first = {.size = sizeof first}, second = first;
    size_t calls;
    OK(ocelli_session_new(model, &session));
    OK(ocelli_session_generate(session, messages, options, &generation));
    pulled all = pull(generation);
    REQUIRE(!strcmp(all.reasoning, "aaaa") && !*all.text && all.calls == 1 && all.deltas > 2);
    OK(ocelli_generation_tool_call_count(generation, &calls));
    OK(ocelli_generation_usage(generation, &first));
    REQUIRE(calls == 1 && first.reasoning_tokens > 4);
    REQUIRE(first.reasoning_tokens < first.completion_tokens);
    add_answer_and_result(messages, generation);

    set_string(options, "tool_choice", "auto");
    set_string(options, "regex", "Done");
    OK(ocelli_session_generate(session, messages, options, &generation));
    all = pull(generation);
    OK(ocelli_generation_usage(generation, &second));
    REQUIRE(!strcmp(all.text, "Done") && all.calls == 0);
    REQUIRE(second.cached_tokens > first.prompt_tokens / 2);
    REQUIRE(second.prompt_tokens > first.prompt_tokens + strlen(RED) / 2);
    ocelli_generation_free(generation);
    ocelli_session_free(session);
    ocelli_messages_free(messages);
}

static ocelli_generation *through(ocelli_batch *batch, const ocelli_options *options) {
    ocelli_messages *messages = question(NULL, "Well?");
    ocelli_generation *generation;
    size_t index;
    OK(ocelli_batch_add(batch, messages, options, &index));
    OK(ocelli_batch_next(batch, &index, &generation));
    ocelli_messages_free(messages);
    return generation;
}

static void a_batch_hands_over_all_at_once(const ocelli_model *model, ocelli_options *options) {
    ocelli_session *session;
    ocelli_batch *batch;
    const char *piece;
    OK(ocelli_session_new(model, &session));
    OK(ocelli_batch_new(session, &batch));
    OK(ocelli_batch_keep_prefixes(batch, 2));
    ocelli_generation *generation = through(batch, options);
    OK(ocelli_generation_next(generation, &piece, NULL));
    pulled all = pull(generation);
    REQUIRE(!piece && !strcmp(all.reasoning, "aaaa") && all.calls == 1 && all.deltas == 1);
    ocelli_generation_free(generation);
    ocelli_batch_free(batch);

    // 31 February fails the request, and only the first pull says so.
    ocelli_delta delta = {.size = sizeof delta};
    ocelli_options *failing = dictating("31/2-45");
    set_int(failing, "reasoning_budget", 0);
    OK(ocelli_batch_new(session, &batch));
    generation = through(batch, failing);
    FAILS(ocelli_generation_next_delta(generation, &delta), INVALID_ANSWER, "31/2-45");
    REQUIRE(pull(generation).deltas == 0);
    ocelli_generation_free(generation);
    ocelli_options_free(failing);
    ocelli_batch_free(batch);
    ocelli_session_free(session);
}

static void errors(const ocelli_model *model) {
#define CALL(name, arguments)                                                                      \
    ocelli_messages_add_tool_call(messages, NULL, 0, OCELLI_TEXT(name), OCELLI_TEXT(arguments))
    ocelli_messages *messages = question(NULL, "Well?");
    size_t count;
    FAILS(CALL("paint", RED), INVALID_ARGUMENT, "assistant's turn");
    FAILS(ocelli_messages_add_reasoning(messages, OCELLI_TEXT("Hm.")), INVALID_ARGUMENT,
          "assistant's turn");
    OK(ocelli_messages_begin_turn(messages, OCELLI_ROLE_ASSISTANT));
    FAILS(CALL("paint", "[]"), INVALID_ARGUMENT, "JSON object");
    FAILS(CALL("two words", RED), INVALID_ARGUMENT, "two words");
    OK(CALL("paint", RED));
    FAILS(ocelli_model_count_tokens(model, messages, NULL, &count), INVALID_ARGUMENT, "result");
    OK(ocelli_messages_begin_turn(messages, OCELLI_ROLE_TOOL));
    OK(ocelli_model_count_tokens(model, messages, NULL, &count));
    OK(ocelli_messages_begin_tool_result(messages, OCELLI_TEXT("unknown")));
    FAILS(ocelli_model_count_tokens(model, messages, NULL, &count), INVALID_ARGUMENT, "unknown");
    ocelli_messages_free(messages);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    ocelli_options *options = thinking(argv[2], "required");
    ocelli_model *model = load(argv[1], options);
    a_batch_hands_over_all_at_once(model, options);
    a_round_trip(model, options);
    errors(model);
    ocelli_model_free(model);
    ocelli_options_free(options);
    return 0;
}
