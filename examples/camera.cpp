// Turns a dozen camera frames into one typed event, and prints it:
//
//   camera [MODEL]
//
// The camera here draws its own frames: a red ball that rolls across a white floor.

#include <algorithm>
#include <iostream>

#include <ocelli.hpp>

namespace {

enum class Colour { red, green, blue };
enum class Shape { circle, square, triangle };

struct Event {
    Colour colour;
    Shape shape;
};

// These give the schema, and say how to fill an Event.
ocelli::Choices<Colour> describe(ocelli::Type<Colour>) {
    return {{"red", Colour::red}, {"green", Colour::green}, {"blue", Colour::blue}};
}

ocelli::Choices<Shape> describe(ocelli::Type<Shape>) {
    return {{"circle", Shape::circle}, {"square", Shape::square}, {"triangle", Shape::triangle}};
}

auto describe(ocelli::Type<Event>) {
    return std::tuple{
        ocelli::Member{"colour", &Event::colour,
                       R"({"description": "What colour is the object?"})"},
        ocelli::Member{"shape", &Event::shape, R"({"description": "What shape is the object?"})"}};
}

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

ocelli::Extracted<Event> watch(const ocelli::Model &model) {
    ocelli::Messages messages;
    std::vector<std::uint8_t> buffer;
    for (std::uint32_t frame = 0; frame < FRAMES; frame++) {
        capture(frame, buffer);
        const ocelli::Plane plane{buffer.data(), buffer.size(), STRIDE};
        messages.add_image(
            ocelli::Image::from_pixels(ocelli::PixelFormat::bgr, WIDTH, HEIGHT, plane));
    }
    return model.extract<Event>(messages, {{"max_image_tokens", 64}});
}

} // namespace

int main(int argc, char **argv) try {
    const auto event =
        watch(ocelli::Model(argc > 1 ? argv[1] : "HuggingFaceTB/SmolVLM-256M-Instruct"));
    std::cout << event.get<std::string>("/colour") << ' ' << event.get<std::string>("/shape")
              << '\n';
    if (event.value.colour == Colour::red && event.value.shape == Shape::circle)
        std::cout << "the ball is in view\n";
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
