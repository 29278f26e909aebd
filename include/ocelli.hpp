// ocelli for C++17, over ocelli.h. That header's rules hold here too.
// SPDX-License-Identifier: Apache-2.0
//
// Every failure throws ocelli::Error. Each object owns its handle, and they can be destroyed in any
// order. Nothing that is returned is borrowed. Text is UTF-8. Const members may be called from many
// threads at once; the others need the object to themselves.

#ifndef OCELLI_HPP
#define OCELLI_HPP

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <iterator>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "ocelli.h"

namespace ocelli {

// These have the numbers and meanings of ocelli.h. A later library may give values not named here.
// clang-format off
enum class Code : std::uint32_t {
    invalid_argument = 1, invalid_image, invalid_constraint, context_overflow, limit_exceeded,
    model_not_found, unsupported_model, invalid_model, download, engine_not_found,
    device_unavailable, engine, io, busy, internal, cancelled, deadline_exceeded, forked,
    invalid_answer
};
enum class PixelFormat : std::uint32_t {
    rgb = 1, bgr, rgba, bgra, rgbx, bgrx, grey, nv12, yuyv, i420, nv21
};
enum class YuvMatrix : std::uint32_t { bt601 = 1, bt709 };
enum class YuvRange : std::uint32_t { limited = 1, full };
enum class Role : std::uint32_t { system = 1, user, assistant };
enum class FinishReason : std::uint32_t { none = 0, stop, length, cancelled };
enum class OutputState : std::uint32_t { partial = 1, valid, complete };
enum class LogLevel : std::uint32_t { error = 1, warning, info, debug };
enum class Task : std::uint32_t { download = 1, prepare };

// An option's value as JSON text, which is how maps are given.
struct Json { std::string text; };
// Rows of pixels, top first: `length` bytes in all, and `stride` from one row to the next.
struct Plane { const void *pixels; std::size_t length, stride; };
struct Size { std::uint32_t width, height; };
struct Progress { Task task; std::string name; std::uint64_t done, total; };
struct Usage { std::size_t prompt_tokens, cached_tokens, completion_tokens; };
struct Timings {
    std::chrono::duration<double, std::milli> load, vision, prefill, first_token, decode;
};
// clang-format on
// A prompt as the decoder reads it. Each token has a row of `width` values and `axes` positions.
struct Embeddings {
    std::vector<std::uint32_t> token_ids;
    std::size_t width;
    std::vector<float> values;
    std::size_t axes;
    std::vector<std::int64_t> positions;
};

// Something in a request or its answer that was ambiguous, changed or left out.
struct Warning {
    std::string code; // For programs to act on, such as "ambiguous_date".
    std::string message;
    std::optional<std::string> path; // A JSON Pointer, if it is about a value of a JSON answer.
};

class Error : public std::runtime_error {
  public:
    Error(Code code, const std::string &message) : std::runtime_error(message), code_(code) {}
    Code code() const noexcept { return code_; }

  private:
    Code code_;
};

class Options;

// No part of the interface. Calls are qualified, lest they find a program's own check() or get().
namespace detail {

template <class T> using Owned = std::unique_ptr<T, void (*)(T *)>;

inline void check(ocelli_error *result) {
    if (const Owned<ocelli_error> owned{result, ocelli_error_free})
        throw Error(static_cast<Code>(ocelli_error_code(result)), ocelli_error_message(result));
}

// Calls a function whose last argument is its output.
template <class T, class Call, class... Inputs> T get(Call call, Inputs... inputs) {
    T output{}; // NOLINT(bugprone-invalid-enum-default-initialization): the call overwrites it.
    if constexpr (std::is_class_v<T>) output.size = sizeof output;
    detail::check(call(inputs..., &output));
    return output;
}

template <class T, class... Call> Owned<T> make(void (*release)(T *), Call... call) {
    return {detail::get<T *>(call...), release};
}

template <class Call, class T> std::string text(Call call, T *handle) {
    const char *data = nullptr;
    const auto length = detail::get<std::size_t>(call, handle, &data);
    return {data, length};
}

inline auto *bytes(const void *data) { return static_cast<const std::uint8_t *>(data); }

// u8string() has another type from C++20 on.
inline std::string utf8(const std::filesystem::path &path) {
    const auto encoded = path.u8string();
    return {encoded.begin(), encoded.end()};
}

template <class T> class Handle {
  public:
    explicit Handle(Owned<T> handle) noexcept : handle_(std::move(handle)) {}
    template <class... Call>
    explicit Handle(void (*release)(T *), Call... call) : handle_(detail::make(release, call...)) {}
    // For calls to ocelli.h. It stays this object's, and is null once that has been moved from.
    T *native_handle() const noexcept { return handle_.get(); }

  protected:
    template <class Call, class... Inputs> void run(Call call, Inputs... inputs) const {
        detail::check(call(handle_.get(), inputs...));
    }
    template <class Output, class Call, class... Inputs>
    Output ask(Call call, Inputs... inputs) const {
        return detail::get<Output>(call, handle_.get(), inputs...);
    }

  private:
    Owned<T> handle_;
};

// An argument: any contiguous container, or {pointer, count}.
template <class T> struct Span {
    Span(T *first, std::size_t count) : data(first), size(count) {}
    template <class Items, class Data = decltype(std::data(std::declval<Items &>())),
              class = std::enable_if_t<std::is_convertible_v<Data, T *>>>
    Span(Items &&items) : data(std::data(items)), size(std::size(items)) {}
    T *data;
    std::size_t size;
};

// Pulls from a source whose next() gives an optional.
template <class Source, class Item> class Iterator {
  public:
    using iterator_category = std::input_iterator_tag;
    using value_type = Item;
    using difference_type = std::ptrdiff_t;
    using pointer = Item *;
    using reference = Item &;
    Iterator() = default;
    explicit Iterator(Source &source) : source_(&source) { ++*this; }
    Item &operator*() const { return *item_; }
    Item *operator->() const { return item_.get(); }
    Iterator &operator++() {
        auto item = source_->next();
        item_ = item ? std::make_shared<Item>(std::move(*item)) : nullptr;
        return *this;
    }
    Iterator operator++(int) { return std::exchange(*this, Iterator(*source_)); }
    bool operator==(const Iterator &other) const { return item_ == other.item_; }
    bool operator!=(const Iterator &other) const { return item_ != other.item_; }

  private:
    Source *source_ = nullptr;
    std::shared_ptr<Item> item_{}; // An iterator must be copyable, though its item may not be.
};

template <class T, class... Any> constexpr bool is_one_of = (std::is_same_v<T, Any> || ...);
template <class T>
constexpr bool is_integer = is_one_of<T, signed char, short, int, long, long long, unsigned char,
                                      unsigned short, unsigned, unsigned long, unsigned long long>;

// An option's value. Only exact types match, so no pointer becomes a bool, and no char a number.
struct Value {
    template <class T, std::enable_if_t<std::is_same_v<T, bool>, int> = 0>
    Value(T on) : json(on ? "true" : "false") {}
    template <class T, std::enable_if_t<is_integer<T>, int> = 0>
    Value(T number) : json(std::to_string(number)) {}
    template <class T, std::enable_if_t<std::is_floating_point_v<T>, int> = 0>
    Value(T number) : real(static_cast<double>(number)) {}
    Value(const char *words) : json(quoted(words ? words : refuse_null())) {}
    Value(std::string_view words) : json(quoted(words)) {}
    Value(const std::string &words) : json(quoted(words)) {}
    Value(const std::filesystem::path &path) : json(quoted(utf8(path))) {}
    Value(std::initializer_list<std::string_view> texts) : json(list(texts)) {}
    Value(std::initializer_list<std::uint32_t> ids) : json(list(ids)) {}
    Value(const std::vector<std::string> &texts) : json(list(texts)) {}
    Value(const std::vector<std::uint32_t> &ids) : json(list(ids)) {}
    Value(Json value) : json(std::move(value.text)) {}
    Value(std::nullopt_t) : json("null") {}
    Value(std::nullptr_t) = delete;

    static const char *refuse_null() { throw Error(Code::invalid_argument, "a text is null"); }
    static std::string quoted(std::string_view words) {
        std::string text = "\"";
        for (const char letter : words) {
            const auto byte = static_cast<unsigned char>(letter);
            const bool is_plain = byte >= ' ' && byte != '"' && byte != '\\';
            if (!is_plain) text += {'\\', 'u', '0', '0', "012345"[byte / 16]};
            text += is_plain ? letter : "0123456789abcdef"[byte % 16];
        }
        return text + '"';
    }
    template <class Items> static std::string list(const Items &items) {
        std::string text;
        for (const auto &item : items) text += (text.empty() ? "" : ",") + Value(item).json;
        return '[' + text + ']';
    }

    std::string json{};
    std::optional<double> real{}; // Kept apart, as printing it would depend on the locale.
};

// Keeps a progress callback's exception until the C frames have returned.
struct Watcher {
    static void call(void *self, ocelli_task task, const char *name, std::size_t length,
                     std::uint64_t done, std::uint64_t total) noexcept {
        auto &watcher = *static_cast<Watcher *>(self);
        const std::lock_guard<std::mutex> lock(watcher.mutex);
        if (watcher.thrown) return;
        try {
            watcher.callback({static_cast<Task>(task), {name, length}, done, total});
        } catch (...) {
            watcher.thrown = std::current_exception();
        }
    }
    std::function<void(const Progress &)> callback{};
    std::mutex mutex{};
    std::exception_ptr thrown{};
};

inline void check(const Options &options, ocelli_error *result);

} // namespace detail

// Ends the requests and loads whose options have it. Any thread may trigger it.
class Cancel : public detail::Handle<ocelli_cancel> {
  public:
    Cancel() : Handle(ocelli_cancel_free, ocelli_cancel_new) {}
    void trigger() const { run(ocelli_cancel_trigger); }
};

// Options by name, for loading and for requests: Options{{"top_p", 0.9}, {"choice", {"a", "b"}}}.
class Options : public detail::Handle<ocelli_options> {
    struct Setting {
        std::string_view name;
        detail::Value value;
    };

  public:
    Options() : Handle(ocelli_options_free, ocelli_options_new) {}
    Options(std::initializer_list<Setting> settings) : Options() {
        for (const auto &setting : settings) set(setting.name, setting.value);
    }
    // Takes a bool, a number, a text, a path, a list of texts or ids, Json, or nullopt to unset.
    void set(std::string_view key, const detail::Value &value) {
        if (value.real) return run(ocelli_options_set_float, key.data(), key.size(), *value.real);
        run(ocelli_options_set_json, key.data(), key.size(), value.json.data(), value.json.size());
    }
    void set_cancel(const Cancel &by) { run(ocelli_options_set_cancel, by.native_handle()); }
    void set_cancel(std::nullopt_t) { run(ocelli_options_set_cancel, nullptr); }
    // Called on another thread, one call at a time; an empty one removes it. It may trigger a
    // Cancel. If it throws, the load goes on without it, and then throws the same exception.
    void on_progress(std::function<void(const Progress &)> callback) {
        auto watcher = callback ? std::make_shared<detail::Watcher>() : nullptr;
        if (watcher) watcher->callback = std::move(callback);
        run(ocelli_options_set_progress_callback, watcher ? detail::Watcher::call : nullptr,
            watcher.get());
        watcher_ = std::move(watcher);
    }
    // An independent copy, with the same Cancel and progress callback.
    Options clone() const {
        Options copy;
        static_cast<Handle &>(copy) =
            Handle(ocelli_options_free, ocelli_options_clone, native_handle());
        copy.watcher_ = watcher_;
        return copy;
    }
    // A JSON object with the lists "loading" and "generation".
    static std::string names() { return ocelli_options_names(); }

  private:
    friend void detail::check(const Options &, ocelli_error *);
    std::shared_ptr<detail::Watcher> watcher_{};
};

// A picture, with its own copy of the bytes.
class Image : public detail::Handle<ocelli_image> {
  public:
    using Handle::Handle;
    static Image open(const std::filesystem::path &path) {
        const auto name = detail::utf8(path);
        return Image(ocelli_image_free, ocelli_image_open, name.data(), name.size());
    }
    // The contents of a JPEG, PNG, WebP, GIF, BMP, TIFF, PNM, HEIC, AVIF, JPEG XL or PDF file.
    static Image from_bytes(const void *encoded, std::size_t length) {
        return Image(ocelli_image_free, ocelli_image_from_bytes, detail::bytes(encoded), length);
    }
    static Image from_pixels(PixelFormat format, std::uint32_t width, std::uint32_t height,
                             Plane plane) {
        return Image(ocelli_image_free, ocelli_image_from_pixels,
                     static_cast<std::uint32_t>(format), width, height, detail::bytes(plane.pixels),
                     plane.length, plane.stride);
    }
    static Image from_planes(PixelFormat format, std::uint32_t width, std::uint32_t height,
                             Plane luma, Plane chroma) {
        return Image(ocelli_image_free, ocelli_image_from_planes,
                     static_cast<std::uint32_t>(format), width, height, detail::bytes(luma.pixels),
                     luma.length, luma.stride, detail::bytes(chroma.pixels), chroma.length,
                     chroma.stride);
    }
    // Takes each of the format's planes, or one that holds them all.
    static Image from_yuv(PixelFormat format, YuvMatrix matrix, YuvRange range, std::uint32_t width,
                          std::uint32_t height, Plane first, Plane second = {}, Plane third = {}) {
        return Image(ocelli_image_free, ocelli_image_from_yuv, static_cast<std::uint32_t>(format),
                     static_cast<std::uint32_t>(matrix), static_cast<std::uint32_t>(range), width,
                     height, detail::bytes(first.pixels), first.length, first.stride,
                     detail::bytes(second.pixels), second.length, second.stride,
                     detail::bytes(third.pixels), third.length, third.stride);
    }
    // A cv::Mat, or a region of one, of type CV_8UC1 (grey), CV_8UC3 (BGR) or CV_8UC4 (BGRA).
    template <class Mat> static Image from_mat(const Mat &mat) {
        const auto channels = static_cast<std::size_t>(mat.channels());
        if (mat.rows < 1 || mat.cols < 1 || mat.depth() != 0 || channels == 2 || channels > 4)
            throw Error(Code::invalid_image, "the matrix is empty, or not CV_8UC1, 8UC3 or 8UC4");
        const auto colour = channels == 3 ? PixelFormat::bgr : PixelFormat::bgra;
        const auto columns = static_cast<std::uint32_t>(mat.cols);
        const auto rows = static_cast<std::uint32_t>(mat.rows);
        const std::size_t stride = mat.step[0];
        return from_pixels(channels == 1 ? PixelFormat::grey : colour, columns, rows,
                           {mat.data, stride * (rows - 1) + channels * columns, stride});
    }
    // In pixels, when upright.
    Size size() const {
        Size size{};
        run(ocelli_image_size, &size.width, &size.height);
        return size;
    }
    // 1 for all but a multi-page TIFF or PDF.
    std::size_t page_count() const { return ask<std::size_t>(ocelli_image_page_count); }
    // Counted from 0. It shares the bytes, and may outlive this picture.
    Image page(std::size_t index) const {
        return Image(ocelli_image_free, ocelli_image_page, native_handle(), index);
    }
};

// Which files JSON messages may name: by default, none. Whoever writes the messages can have the
// model describe those files. Relative paths start from `folder`, or the working folder if empty.
class AllowedFiles {
  public:
    AllowedFiles() = default;
    // No link may lead out of the folder.
    static AllowedFiles within(const std::filesystem::path &folder) {
        return {OCELLI_FILES_WITHIN, folder};
    }
    // Any that the process can read.
    static AllowedFiles any(const std::filesystem::path &folder = {}) {
        return {OCELLI_FILES_ANY, folder};
    }

  private:
    friend class Messages;
    AllowedFiles(std::uint32_t access, const std::filesystem::path &folder)
        : access_(access), folder_(detail::utf8(folder)) {}
    std::uint32_t access_ = OCELLI_FILES_NONE;
    std::string folder_{};
};

// A conversation: Messages{Role::system, "Be brief.", Role::user, image, "What is this?"}.
// A role starts a turn. Without one, the first turn is the user's.
class Messages : public detail::Handle<ocelli_messages> {
    struct Part {
        Part(Role speaker) : role(speaker) {}
        Part(const Image &picture) : image(&picture) {}
        template <class Text, class = decltype(std::string_view(std::declval<const Text &>())),
                  class = std::enable_if_t<!std::is_null_pointer_v<Text>>>
        Part(const Text &words) : text(std::string_view(words)) {}
        std::optional<Role> role{};
        const Image *image = nullptr;
        std::optional<std::string_view> text{};
    };

  public:
    Messages() : Handle(ocelli_messages_free, ocelli_messages_new) {}
    Messages(std::initializer_list<Part> parts) : Messages() {
        for (const auto &part : parts) {
            if (part.role) begin_turn(*part.role);
            if (part.image) add_image(*part.image);
            if (part.text) add_text(*part.text);
        }
    }
    void begin_turn(Role role) { run(ocelli_messages_begin_turn, static_cast<uint32_t>(role)); }
    void add_text(std::string_view s) { run(ocelli_messages_add_text, s.data(), s.size()); }
    // The picture stands for all its pages.
    void add_image(const Image &image) { run(ocelli_messages_add_image, image.native_handle()); }
    // Adds the turns of a JSON list of messages. It refuses a request, whose fields would be lost.
    void add_json(std::string_view json, const AllowedFiles &files = {}) {
        read(json, files, nullptr);
    }
    // Adds the turns of a list, or of a request in the style of OpenAI or Ollama. It gives the
    // options to answer with: a copy of `defaults`, with the request's own fields over them.
    [[nodiscard]] Options add_request(std::string_view json, const Options &defaults = {},
                                      const AllowedFiles &files = {}) {
        Options options = defaults.clone();
        read(json, files, options.native_handle());
        return options;
    }

  private:
    void read(std::string_view json, const AllowedFiles &files, ocelli_options *options) {
        run(ocelli_messages_add_json, json.data(), json.size(), files.access_, files.folder_.data(),
            files.folder_.size(), options);
    }
};

// An answer in the making, and a range of its pieces. The model runs only while it is pulled.
class Generation : public detail::Handle<ocelli_generation> {
  public:
    using Handle::Handle;
    using iterator = detail::Iterator<Generation, std::string>;
    iterator begin() { return iterator(*this); }
    iterator end() { return {}; }
    // One or more whole characters, or nothing once the answer has ended.
    std::optional<std::string> next() {
        const char *piece = nullptr;
        const auto size = ask<size_t>(ocelli_generation_next, &piece);
        return piece ? std::make_optional<std::string>(piece, size) : std::nullopt;
    }
    // Runs to the end, and gives the whole text.
    std::string finish() {
        while (next()) continue;
        return text();
    }
    // The answer so far. These refuse a temporary, which has not run yet.
    std::string text() & { return detail::text(ocelli_generation_text, native_handle()); }
    std::string json() & { return detail::text(ocelli_generation_json, native_handle()); }
    std::vector<Warning> warnings() & {
        std::vector<Warning> all(ask<size_t>(ocelli_generation_warning_count));
        for (std::size_t index = 0; index < all.size(); index++) {
            const auto lent = ask<ocelli_warning>(ocelli_generation_warning, index);
            all[index] = {lent.code, lent.message, std::nullopt};
            if (lent.path) all[index].path.emplace(lent.path, lent.path_length);
        }
        return all;
    }
    FinishReason finish_reason() const {
        return FinishReason{ask<ocelli_finish_reason>(ocelli_generation_finish_reason)};
    }
    Usage usage() const {
        const auto counts = ask<ocelli_usage>(ocelli_generation_usage);
        return {counts.prompt_tokens, counts.cached_tokens, counts.completion_tokens};
    }
    Timings timings() const {
        using Time = decltype(Timings::load);
        const auto times = ask<ocelli_timings>(ocelli_generation_timings);
        return {Time(times.load_ms), Time(times.vision_ms), Time(times.prefill_ms),
                Time(times.first_token_ms), Time(times.decode_ms)};
    }
};

namespace detail {

// For a call that reports progress. The callback's exception came first, and wins.
inline void check(const Options &options, ocelli_error *result) {
    Owned<ocelli_error> failure(result, ocelli_error_free);
    if (auto *watcher = options.watcher_.get()) {
        const std::lock_guard<std::mutex> lock(watcher->mutex);
        if (watcher->thrown) std::rethrow_exception(std::exchange(watcher->thrown, nullptr));
    }
    detail::check(failure.release());
}

template <class T, class Call, class... Inputs>
Owned<T> load(void (*release)(T *), Call call, const std::string &name, const Options &options,
              Inputs... inputs) {
    T *output = nullptr;
    auto *result = call(name.data(), name.size(), inputs..., options.native_handle(), &output);
    Owned<T> made(output, release);
    detail::check(options, result);
    return made;
}

template <class Call, class From>
Generation start(Call call, From *from, const Messages &messages, const Options &options) {
    return Generation(ocelli_generation_free, call, from, messages.native_handle(),
                      options.native_handle());
}

} // namespace detail

// A loaded model, which any number of threads may share.
class Model : public detail::Handle<ocelli_model> {
  public:
    // `name` is a folder or a hub name.
    explicit Model(const std::filesystem::path &name, const Options &options = {})
        : Handle(detail::load(ocelli_model_free, ocelli_model_load, detail::utf8(name), options)) {}
    // Starts an answer in a session of its own.
    [[nodiscard]] Generation generate(const Messages &messages, const Options &options = {}) const {
        return detail::start(ocelli_model_generate, native_handle(), messages, options);
    }
    std::size_t count_tokens(const Messages &messages, const Options &options = {}) const {
        return ask<size_t>(ocelli_model_count_tokens, messages.native_handle(),
                           options.native_handle());
    }
    Embeddings embed(const Messages &messages, const Options &options = {}) const {
        const auto owner = detail::make(ocelli_embeddings_free, ocelli_model_embed, native_handle(),
                                        messages.native_handle(), options.native_handle());
        const auto view = detail::get<ocelli_embeddings_view>(ocelli_embeddings_read, owner.get());
        const auto rows = [&view](const auto *first, std::size_t length) {
            return std::vector<std::decay_t<decltype(*first)>>(first, first + view.tokens * length);
        };
        return {rows(view.token_ids, 1), view.width, rows(view.values, view.width), view.axes,
                rows(view.positions, view.axes)};
    }
    // A JSON object: the family, context length, stop tokens, and each stage's engine and device.
    std::string info() const { return detail::text(ocelli_model_info, native_handle()); }
};

// One conversation's KV cache. It gives one answer at a time, and throws Code::busy at a second.
class Session : public detail::Handle<ocelli_session> {
  public:
    explicit Session(const Model &model)
        : Handle(ocelli_session_free, ocelli_session_new, model.native_handle()) {}
    // Answers the whole conversation, and computes only what is new.
    [[nodiscard]] Generation generate(const Messages &messages, const Options &options = {}) const {
        return detail::start(ocelli_session_generate, native_handle(), messages, options);
    }
    // As generate(), with the last request and its answer put before `messages`.
    [[nodiscard]] Generation continue_with(const Messages &messages,
                                           const Options &options = {}) const {
        return detail::start(ocelli_session_continue, native_handle(), messages, options);
    }
};

// Requests that share the decoder's steps, and a range of them in the order in which they end.
class Batch : public detail::Handle<ocelli_batch> {
  public:
    // `generation.finish()` gives the request's text, or throws its own error.
    struct Ended {
        std::size_t index;
        Generation generation;
    };
    // The session is busy for as long as the batch lives.
    explicit Batch(const Session &session)
        : Handle(ocelli_batch_free, ocelli_batch_new, session.native_handle()) {}
    // Gives the request's index, which counts from 0.
    std::size_t add(const Messages &messages, const Options &options = {}) {
        return ask<size_t>(ocelli_batch_add, messages.native_handle(), options.native_handle());
    }
    using iterator = detail::Iterator<Batch, Ended>;
    iterator begin() { return iterator(*this); }
    iterator end() { return {}; }
    [[nodiscard]] std::optional<Ended> next() {
        std::size_t index = 0;
        auto *ended = ask<ocelli_generation *>(ocelli_batch_next, &index);
        if (!ended) return std::nullopt;
        return Ended{index, Generation({ended, ocelli_generation_free})};
    }
};

// A model's tokens and stop ids, for samplers beside an engine of your own.
class Vocabulary : public detail::Handle<ocelli_vocabulary> {
  public:
    using Handle::Handle;
    static Vocabulary from_tokenizer_json(std::string_view json,
                                          const std::vector<std::uint32_t> &stops) {
        return Vocabulary(ocelli_vocabulary_free, ocelli_vocabulary_from_tokenizer_json,
                          json.data(), json.size(), stops.data(), stops.size());
    }
    // Each token's bytes, by id. A control token has none.
    static Vocabulary from_tokens(const std::vector<std::string> &tokens,
                                  const std::vector<std::uint32_t> &stops) {
        std::vector<std::uint8_t> bytes;
        std::vector<std::size_t> lengths;
        for (const auto &token : tokens) {
            bytes.insert(bytes.end(), token.begin(), token.end());
            lengths.push_back(token.size());
        }
        return Vocabulary(ocelli_vocabulary_free, ocelli_vocabulary_from_tokens, bytes.data(),
                          lengths.data(), tokens.size(), stops.data(), stops.size());
    }
    std::size_t size() const { return ask<size_t>(ocelli_vocabulary_size); }
};

// Chooses one output's tokens from your logits. Arrays are contiguous containers or {data, count}.
class Sampler : public detail::Handle<ocelli_sampler> {
  public:
    using Handle::Handle;
    explicit Sampler(const Vocabulary &vocabulary, const Options &options = {},
                     const std::vector<std::uint32_t> &prompt_ids = {})
        : Handle(ocelli_sampler_free, ocelli_sampler_new, vocabulary.native_handle(),
                 options.native_handle(), prompt_ids.data(), prompt_ids.size()) {}
    // An independent copy, which will draw the same random numbers.
    Sampler clone() const {
        return Sampler(ocelli_sampler_free, ocelli_sampler_clone, native_handle());
    }
    // Picks a token, and does not accept it.
    [[nodiscard]] std::uint32_t sample(detail::Span<const float> logits) {
        return ask<uint32_t>(ocelli_sampler_sample, logits.data, logits.size);
    }
    void accept(std::uint32_t id) { run(ocelli_sampler_accept, id); }
    // Token `id` may come next if bit `id % 32` of word `id / 32` is set.
    void mask(detail::Span<std::uint32_t> words) const {
        run(ocelli_sampler_mask, words.data, words.size);
    }
    void apply_mask(detail::Span<float> logits) const {
        run(ocelli_sampler_apply_mask, logits.data, logits.size);
    }
    // Tokens that must come next, for you to accept. More may follow them.
    std::vector<std::uint32_t> forced_tokens(std::size_t most = 64) const {
        std::vector<std::uint32_t> ids(most);
        ids.resize(ask<size_t>(ocelli_sampler_forced_tokens, ids.data(), most));
        return ids;
    }
    OutputState state() const {
        return OutputState{ask<ocelli_output_state>(ocelli_sampler_state)};
    }
    void rollback(std::size_t n) { run(ocelli_sampler_rollback, n); }
    void reset() { run(ocelli_sampler_reset); }
};

// The running library's version, and the same as a number to compare with OCELLI_VERSION_NUMBER.
inline std::string version() { return ocelli_version(); }
inline std::uint32_t version_number() noexcept { return ocelli_version_number(); }

// The JSON of `ocelli inspect --json`. It needs no weights and no engine.
inline std::string inspect(const std::filesystem::path &model, const Messages &messages = {},
                           const Options &options = {}) {
    const auto report = detail::load(ocelli_report_free, ocelli_inspect, detail::utf8(model),
                                     options, messages.native_handle());
    return detail::text(ocelli_report_json, report.get());
}

// Moves a limit on input, such as "image_pixels", for the whole process.
inline void set_limit(std::string_view name, std::uint64_t value) {
    detail::check(ocelli_set_limit(name.data(), name.size(), value));
}

inline std::uint64_t limit(std::string_view name) {
    return detail::get<std::uint64_t>(ocelli_limit, name.data(), name.size());
}

// The JSON of `ocelli doctor --json`.
inline std::string engines(const Options &options = {}) {
    const auto report = detail::make(ocelli_report_free, ocelli_engines, options.native_handle());
    return detail::text(ocelli_report_json, report.get());
}

// Writes a self-contained copy of a model into a new or empty folder.
inline void prepare(const std::filesystem::path &model, const std::filesystem::path &folder,
                    const Options &options = {}) {
    const auto from = detail::utf8(model), to = detail::utf8(folder);
    detail::check(options, ocelli_prepare(from.data(), from.size(), to.data(), to.size(),
                                          options.native_handle()));
}

// Sends the process's messages of `level` and graver to `callback`; an empty one turns that off.
// It is called from any thread, one call at a time, and may not call ocelli. Its exceptions are
// dropped. The one before has been destroyed when this returns.
inline void set_log_callback(LogLevel level,
                             std::function<void(LogLevel, const std::string &)> callback) {
    using Callback = decltype(callback);
    const auto call = [](void *self, ocelli_log_level its, const char *message, std::size_t size) {
        try {
            (*static_cast<Callback *>(self))(static_cast<LogLevel>(its), {message, size});
        } catch (...) { // NOLINT(bugprone-empty-catch): no caller is there to be told.
        }
    };
    static std::mutex mutex;
    static Callback *current = nullptr; // Outlives exit(), during which an engine may still log.
    auto held = callback ? std::make_unique<Callback>(std::move(callback)) : nullptr;
    const std::lock_guard<std::mutex> lock(mutex);
    detail::check(ocelli_set_log_callback(static_cast<std::uint32_t>(level), held ? +call : nullptr,
                                          held.get()));
    held.reset(std::exchange(current, held.release()));
}

} // namespace ocelli

#endif // OCELLI_HPP
