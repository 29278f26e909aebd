// Turns a dozen camera frames into one typed event, and prints it:
//
//   camera [MODEL]
//
// The camera here draws its own frames: a red ball that rolls across a white floor.

#include <algorithm>
#include <array>
#include <iostream>

#include <ocelli.hpp>

namespace {

enum class Colour { red, green, blue };
enum class Shape { circle, square, triangle };

struct Event {
    Colour colour;
    Shape shape;
};

// In the order of their enums.
using Names = std::array<std::string_view, 3>;
constexpr Names COLOURS{"red", "green", "blue"}, SHAPES{"circle", "square", "triangle"};

constexpr const char *SCHEMA = R"({
    "type": "object",
    "properties": {
        "colour": {"enum": ["red", "green", "blue"]},
        "shape": {"enum": ["circle", "square", "triangle"]}
    },
    "required": ["colour", "shape"],
    "additionalProperties": false
})";

// BGR with padded rows, as drivers deliver it. With OpenCV, ocelli::Image::from_mat takes a
// cv::Mat.
constexpr std::uint32_t WIDTH = 300, HEIGHT = 240, STRIDE = 1024, FRAMES = 12;

void capture(std::uint32_t frame, std::vector<std::uint8_t> &buffer) {
    constexpr double RADIUS = 60;
    const double centre = 70 + 14.0 * frame;
    buffer.assign(std::size_t{STRIDE} * HEIGHT, 255);
    for (std::uint32_t y = 0; y < HEIGHT; y++) {
        for (std::uint32_t x = 0; x < WIDTH; x++) {
            const double across = x - centre, down = y - HEIGHT / 2.0;
            if (across * across + down * down < RADIUS * RADIUS)
                std::fill_n(&buffer[y * STRIDE + x * 3], 2, std::uint8_t{20});
        }
    }
}

// The schema ensures that the answer holds exactly one of the names, so no parser is needed.
template <class Enum> Enum field(const std::string &json, const Names &names) {
    const auto is_there = [&](auto name) { return json.find(name) != std::string::npos; };
    return static_cast<Enum>(std::find_if(names.begin(), names.end(), is_there) - names.begin());
}

Event watch(const ocelli::Model &model) {
    ocelli::Messages messages;
    std::vector<std::uint8_t> buffer;
    for (std::uint32_t frame = 0; frame < FRAMES; frame++) {
        capture(frame, buffer);
        const ocelli::Plane plane{buffer.data(), buffer.size(), STRIDE};
        messages.add_image(
            ocelli::Image::from_pixels(ocelli::PixelFormat::bgr, WIDTH, HEIGHT, plane));
    }
    messages.add_text("What is the colour and the shape of the object in these frames?");

    auto answer = model.generate(messages, {{"json_schema", SCHEMA}, {"max_image_tokens", 64}});
    const std::string json = answer.finish();
    if (answer.finish_reason() != ocelli::FinishReason::stop)
        throw std::runtime_error("the answer was cut off: " + json);
    return {field<Colour>(json, COLOURS), field<Shape>(json, SHAPES)};
}

} // namespace

int main(int argc, char **argv) try {
    const Event event =
        watch(ocelli::Model(argc > 1 ? argv[1] : "HuggingFaceTB/SmolVLM-256M-Instruct"));
    std::cout << COLOURS.at(static_cast<std::size_t>(event.colour)) << ' '
              << SHAPES.at(static_cast<std::size_t>(event.shape)) << '\n';
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
