// The main job on a real model, from the repository's root. The manual quotes this file.
//
//   real ANSWER_FILE

#include <fstream>
#include <iostream>

#include "expect.hpp"

namespace {

struct Receipt {
    std::optional<std::string> date;
    double total;
};

auto describe(ocelli::Type<Receipt>) {
    return std::tuple{ocelli::Member{"date", &Receipt::date, R"({"format": "date"})"},
                      ocelli::Member{"total", &Receipt::total}};
}

} // namespace

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    const ocelli::Model model("HuggingFaceTB/SmolVLM-256M-Instruct");
    const auto image = ocelli::Image::open("tests/pictures/shapes.png");
    const ocelli::Options options{{"max_image_tokens", 64}, {"max_new_tokens", 24}};
    auto answer = model.generate({image, "What is in this picture?"}, options);
    for (const std::string &piece : answer) std::cout << piece << std::flush;
    std::cout << '\n';
    REQUIRE(answer.usage().completion_tokens > 3 &&
            answer.finish_reason() != ocelli::FinishReason::none);
    REQUIRE(!(std::ofstream(argv[1], std::ios::binary) << answer.text() << std::flush).fail());

    // tools/fixtures/pictures.py draws it in red. Asked about "the circle", even f32 says blue.
    const ocelli::Options colour{{"max_image_tokens", 64}, {"choice", {"Red", "Green", "Blue"}}};
    ocelli::Batch batch{ocelli::Session(model)};
    batch.add({image, "What colour is the shape at the top?"}, colour);
    batch.add({"What colour is grass?"}, colour);
    std::vector<std::string> texts(2);
    for (auto &[index, generation] : batch) texts[index] = generation.finish();
    REQUIRE(texts == std::vector<std::string>{"Red", "Green"});

    const auto scan = ocelli::Image::open("examples/receipt.png");
    const auto receipt = model.extract<Receipt>({scan}, {{"max_image_tokens", 64}});
    std::cout << receipt.value.total << ", " << receipt.field("/total").confidence << '\n';
    REQUIRE(receipt.value.total == 13.8 && receipt.field("/total").confidence > 0);
}
