// As answer.c, from C++ and with the C header alone: answer MODEL PICTURE

#include <iostream>
#include <memory>
#include <ocelli.h>
#include <stdexcept>

namespace {

template <class T> using Owned = std::unique_ptr<T, void (*)(T *)>;

void check(ocelli_error *error) {
    const Owned<ocelli_error> owned(error, ocelli_error_free);
    if (error) throw std::runtime_error(ocelli_error_message(error));
}

template <class T, class Make, class... Inputs>
Owned<T> make(void (*release)(T *), Make function, Inputs... inputs) {
    T *handle = nullptr;
    check(function(inputs..., &handle));
    return {handle, release};
}

} // namespace

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    const auto image = make(ocelli_image_free, ocelli_image_open, OCELLI_TEXT(argv[2]));
    const auto messages = make(ocelli_messages_free, ocelli_messages_new);
    check(ocelli_messages_add_image(messages.get(), image.get()));
    check(ocelli_messages_add_text(messages.get(), OCELLI_TEXT("What is in this picture?")));

    const auto options = make(ocelli_options_free, ocelli_options_new);
    check(ocelli_options_set_int(options.get(), OCELLI_TEXT("max_image_tokens"), 64));
    check(ocelli_options_set_int(options.get(), OCELLI_TEXT("max_new_tokens"), 24));

    const auto model = make(ocelli_model_free, ocelli_model_load, OCELLI_TEXT(argv[1]), nullptr);
    const auto generation = make(ocelli_generation_free, ocelli_model_generate, model.get(),
                                 messages.get(), options.get());
    for (;;) {
        const char *piece = nullptr;
        check(ocelli_generation_next(generation.get(), &piece, nullptr));
        if (!piece) break;
        std::cout << piece;
    }
}
