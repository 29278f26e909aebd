// Calls, their results and reasoning, from the repository's root.
//
//   tools EMPTY_FOLDER

#include <fstream>
#include <sstream>

#include "expect.hpp"

namespace fs = std::filesystem;

namespace {

enum class Colour { red };

struct Paint {
    Colour colour;
};

ocelli::Choices<Colour> describe(ocelli::Type<Colour>) { return {{"red", Colour::red}}; }

auto describe(ocelli::Type<Paint>) { return std::tuple{ocelli::Member{"colour", &Paint::colour}}; }

void edit(const fs::path &path, const std::string &old, const std::string &with) {
    std::ostringstream contents;
    contents << std::ifstream(path, std::ios::binary).rdbuf();
    auto text = contents.str();
    std::ofstream(path, std::ios::binary) << text.replace(text.find(old), old.size(), with);
}

// A copy of the llama fixture whose prompts open a thought.
ocelli::Model thinker(const fs::path &folder) {
    const std::string flags = R"("single_word":false,"lstrip":false,"rstrip":false,)"
                              R"("normalized":false,"special":true})";
    fs::copy("tests/fixtures/llama", folder);
    edit(folder / "config.json", ": 256", ": 2048");
    edit(folder / "tokenizer_config.json", "else '' -}}", "else '' -}}<think>");
    edit(folder / "tokenizer.json", R"(],"normalizer")",
         R"(,{"id":400,"content":"<think>",)" + flags + R"(,{"id":401,"content":"</think>",)" +
             flags + R"(],"normalizer")");
    return ocelli::Model(folder, {{"precision", "f32"}, {"threads", 1}});
}

// The model wants nothing but "a", so it thinks "aaaa", and then writes what it must.
ocelli::Options thinking() {
    ocelli::Options options{{"logit_bias", ocelli::Json{R"({"67": 100})"}},
                            {"reasoning_budget", 4},
                            {"tool_choice", "required"}};
    options.set_tools({{"paint", "Paints the wall.", ocelli::schema_for<Paint>()}});
    return options;
}

std::string run_tool(const std::string &name, const std::string &arguments) {
    REQUIRE(name == "paint" && has(arguments, R"("colour")") && has(arguments, R"("red")"));
    return "Painted.";
}

void a_round_trip(const ocelli::Model &model) {
    const ocelli::Session session(model);
    auto options = thinking();
    auto answer = session.generate({"Well?"}, options);
    answer.finish();
    ocelli::Messages results;
    for (const ocelli::ToolCall &call : answer.tool_calls()) {
        results.begin_tool_result(call.id);
        results.add_text(run_tool(call.name, call.arguments));
    }
    REQUIRE(answer.tool_calls().size() == 1 && answer.text().empty());
    REQUIRE(answer.reasoning() == "aaaa" && answer.reasoning_tokens() > 4);
    REQUIRE(answer.reasoning_tokens() < answer.usage().completion_tokens);

    options.set("tool_choice", "auto");
    options.set("regex", "Done");
    auto next = session.continue_with(results, options);
    REQUIRE(next.finish() == "Done" && next.usage().cached_tokens > 0);

    ocelli::Messages whole{"Well?", ocelli::Role::assistant};
    whole.add_reasoning(answer.reasoning());
    whole.add_tool_call(answer.tool_calls()[0]);
    whole.begin_turn(ocelli::Role::tool);
    whole.add_text("Painted.");
    REQUIRE(model.count_tokens(whole, options) == next.usage().prompt_tokens);
}

void streaming(const ocelli::Model &model) {
    ocelli::Batch batch{ocelli::Session(model)};
    batch.keep_prefixes(2);
    batch.add({"Well?"}, thinking());
    auto alone = model.generate({"Well?"}, thinking());
    auto batched = std::move(batch.begin()->generation);
    for (auto *generation : {&alone, &batched}) {
        std::string reasoning;
        std::vector<ocelli::ToolCall> calls;
        while (const auto delta = generation->next_delta()) {
            reasoning += delta->reasoning;
            calls.insert(calls.end(), delta->tool_calls.begin(), delta->tool_calls.end());
            REQUIRE(delta->text.empty());
        }
        REQUIRE(reasoning == "aaaa" && calls.size() == 1);
        run_tool(calls[0].name, calls[0].arguments);
    }
}

void errors(const ocelli::Model &model) {
    ocelli::Messages messages{"Well?"};
    THROWS(invalid_argument, "assistant", messages.add_tool_call({"", "paint", "{}"}));
    messages.begin_turn(ocelli::Role::assistant);
    THROWS(invalid_argument, "JSON object", messages.add_tool_call({"", "paint", "red"}));
    messages.begin_tool_result("unknown");
    THROWS(invalid_argument, "unknown", model.generate(messages));

    ocelli::Options options{{"tool_choice", "wash"}};
    THROWS(invalid_argument, "two tools", options.set_tools({{"paint"}, {"paint"}}));
    options.set_tools({{"paint"}});
    THROWS(invalid_argument, "wash", model.generate({"Well?"}, options));
}

} // namespace

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    const auto model = thinker(argv[1]);
    for (auto *test : {a_round_trip, streaming, errors}) test(model);
}
