// ocelli for C++17, over ocelli.h. That header's rules hold here too.
// SPDX-License-Identifier: Apache-2.0
//
// Every failure throws ocelli::Error. Each object owns its handle, and they can be destroyed in any
// order. Nothing that is returned is borrowed. Text is UTF-8. Const members may be called from many
// threads at once; the others need the object to themselves.

#ifndef OCELLI_HPP
#define OCELLI_HPP

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <initializer_list>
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
enum class Code : std::uint32_t {
    invalid_argument = OCELLI_ERROR_INVALID_ARGUMENT,
    invalid_image = OCELLI_ERROR_INVALID_IMAGE,
    invalid_constraint = OCELLI_ERROR_INVALID_CONSTRAINT,
    context_overflow = OCELLI_ERROR_CONTEXT_OVERFLOW,
    limit_exceeded = OCELLI_ERROR_LIMIT_EXCEEDED,
    model_not_found = OCELLI_ERROR_MODEL_NOT_FOUND,
    unsupported_model = OCELLI_ERROR_UNSUPPORTED_MODEL,
    invalid_model = OCELLI_ERROR_INVALID_MODEL,
    download = OCELLI_ERROR_DOWNLOAD,
    engine_not_found = OCELLI_ERROR_ENGINE_NOT_FOUND,
    device_unavailable = OCELLI_ERROR_DEVICE_UNAVAILABLE,
    engine = OCELLI_ERROR_ENGINE,
    io = OCELLI_ERROR_IO,
    busy = OCELLI_ERROR_BUSY,
    internal = OCELLI_ERROR_INTERNAL,
    cancelled = OCELLI_ERROR_CANCELLED,
    deadline_exceeded = OCELLI_ERROR_DEADLINE_EXCEEDED,
    forked = OCELLI_ERROR_FORKED,
};
enum class PixelFormat : std::uint32_t { rgb = 1, bgr, rgba, bgra, rgbx, bgrx, grey, nv12 };
enum class Role : std::uint32_t { system = 1, user, assistant };
enum class FinishReason : std::uint32_t { none = 0, stop, length, cancelled };
enum class OutputState : std::uint32_t { partial = 1, valid, complete };
enum class LogLevel : std::uint32_t { error = 1, warning, info, debug };
enum class Task : std::uint32_t { download = 1, prepare };

class Error : public std::runtime_error {
  public:
    Error(Code code, const std::string &message) : std::runtime_error(message), code_(code) {}
    [[nodiscard]] Code code() const noexcept { return code_; }

  private:
    Code code_;
};

// An option's value as JSON text, which is how maps are given.
struct Json {
    std::string text;
};

// Rows of pixels, top first: `length` bytes in all, and `stride` from one row to the next.
struct Plane {
    const void *pixels;
    std::size_t length, stride;
};

struct Progress {
    Task task;
    std::string name;
    std::uint64_t done, total;
};

struct Usage {
    std::size_t prompt_tokens, cached_tokens, completion_tokens;
};

struct Timings {
    std::chrono::duration<double, std::milli> load, vision, prefill, first_token, decode;
};

// A prompt as the decoder reads it. Each token has a row of `width` values and `axes` positions.
struct Embeddings {
    std::vector<std::uint32_t> token_ids;
    std::size_t width;
    std::vector<float> values;
    std::size_t axes;
    std::vector<std::int64_t> positions;
};

// No part of the interface: these names may change.
namespace detail {

struct Free {
    void operator()(ocelli_batch *it) const noexcept { ocelli_batch_free(it); }
    void operator()(ocelli_cancel *it) const noexcept { ocelli_cancel_free(it); }
    void operator()(ocelli_embeddings *it) const noexcept { ocelli_embeddings_free(it); }
    void operator()(ocelli_error *it) const noexcept { ocelli_error_free(it); }
    void operator()(ocelli_generation *it) const noexcept { ocelli_generation_free(it); }
    void operator()(ocelli_image *it) const noexcept { ocelli_image_free(it); }
    void operator()(ocelli_messages *it) const noexcept { ocelli_messages_free(it); }
    void operator()(ocelli_model *it) const noexcept { ocelli_model_free(it); }
    void operator()(ocelli_options *it) const noexcept { ocelli_options_free(it); }
    void operator()(ocelli_report *it) const noexcept { ocelli_report_free(it); }
    void operator()(ocelli_sampler *it) const noexcept { ocelli_sampler_free(it); }
    void operator()(ocelli_session *it) const noexcept { ocelli_session_free(it); }
    void operator()(ocelli_vocabulary *it) const noexcept { ocelli_vocabulary_free(it); }
};
template <class T> using Owned = std::unique_ptr<T, Free>;

inline void check(ocelli_error *result) {
    if (const Owned<ocelli_error> owned{result})
        throw Error(static_cast<Code>(ocelli_error_code(result)), ocelli_error_message(result));
}

// Calls a function whose last argument is its output.
template <class T, class Call, class... Inputs> T get(Call call, Inputs... inputs) {
    T output{};
    if constexpr (std::is_class_v<T>) output.size = sizeof output;
    check(call(inputs..., &output));
    return output;
}

template <class T, class Call, class... Inputs> Owned<T> make(Call call, Inputs... inputs) {
    return Owned<T>(get<T *>(call, inputs...));
}

template <class Call, class T> std::string text(Call call, T *handle) {
    const char *data = nullptr;
    const auto length = get<std::size_t>(call, handle, &data);
    return {data, length};
}

// u8string() has another type from C++20 on.
inline std::string utf8(const std::filesystem::path &path) {
    const auto encoded = path.u8string();
    return {encoded.begin(), encoded.end()};
}

template <class T> class Handle {
  public:
    // For calls to ocelli.h. It stays this object's, and is null once that has been moved from.
    [[nodiscard]] T *native_handle() noexcept { return handle_.get(); }
    [[nodiscard]] const T *native_handle() const noexcept { return handle_.get(); }

  protected:
    explicit Handle(Owned<T> handle) noexcept : handle_(std::move(handle)) {}

  private:
    Owned<T> handle_;
};

// An argument: any contiguous container, or {pointer, count}.
template <class T> struct Span {
    Span(T *first, std::size_t count) : data(first), size(count) {}
    template <class Items, class = decltype(std::data(std::declval<Items &>()))>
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
    Iterator operator++(int) {
        Iterator before = *this;
        ++*this;
        return before;
    }
    bool operator==(const Iterator &other) const { return item_ == other.item_; }
    bool operator!=(const Iterator &other) const { return item_ != other.item_; }

  private:
    Source *source_ = nullptr;
    // Iterators must be copyable, though an item may not be.
    std::shared_ptr<Item> item_;
};

template <class T, class... Any> constexpr bool is_one_of = (std::is_same_v<T, Any> || ...);
template <class T>
constexpr bool is_integer = is_one_of<T, signed char, short, int, long, long long, unsigned char,
                                      unsigned short, unsigned, unsigned long, unsigned long long>;

// An option's value. Only exact types match, so no pointer becomes a bool, and no char a number.
class Value {
  public:
    template <class T, std::enable_if_t<std::is_same_v<T, bool>, int> = 0>
    Value(T on) : text_(on ? "true" : "false") {}
    template <class T, std::enable_if_t<is_integer<T>, int> = 0>
    Value(T number) : text_(std::to_string(number)) {}
    template <class T, std::enable_if_t<std::is_floating_point_v<T>, int> = 0>
    Value(T number) : real_(static_cast<double>(number)) {}
    Value(const char *words) : text_(quoted(words ? words : refuse_null())) {}
    Value(std::string_view words) : text_(quoted(words)) {}
    Value(const std::string &words) : text_(quoted(words)) {}
    Value(const std::filesystem::path &path) : text_(quoted(utf8(path))) {}
    Value(std::initializer_list<std::string_view> texts) : text_(list(texts)) {}
    Value(std::initializer_list<std::uint32_t> ids) : text_(list(ids)) {}
    Value(const std::vector<std::string> &texts) : text_(list(texts)) {}
    Value(const std::vector<std::uint32_t> &ids) : text_(list(ids)) {}
    Value(Json json) : text_(std::move(json.text)) {}
    Value(std::nullopt_t) : text_("null") {}
    Value(std::nullptr_t) = delete;

    void set(ocelli_options *options, std::string_view name) const {
        check(real_ ? ocelli_options_set_float(options, name.data(), name.size(), *real_)
                    : ocelli_options_set_json(options, name.data(), name.size(), text_.data(),
                                              text_.size()));
    }

  private:
    static const char *refuse_null() { throw Error(Code::invalid_argument, "a text is null"); }
    static std::string quoted(std::string_view words) {
        std::string json = "\"";
        for (const char letter : words) {
            const auto byte = static_cast<unsigned char>(letter);
            if (byte >= ' ' && byte != '"' && byte != '\\')
                json += letter;
            else
                json += {'\\', 'u', '0', '0', "012345"[byte / 16], "0123456789abcdef"[byte % 16]};
        }
        return json + '"';
    }
    template <class Items> static std::string list(const Items &items) {
        std::string json;
        for (const auto &item : items) json += (json.empty() ? "" : ",") + Value(item).text_;
        return '[' + json + ']';
    }

    std::string text_;
    // Printing it would depend on the locale.
    std::optional<double> real_;
};

struct Setting {
    std::string_view name;
    Value value;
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

struct Access;

} // namespace detail

// Ends the requests and loads whose options have it. Any thread may trigger it.
class Cancel : public detail::Handle<ocelli_cancel> {
  public:
    Cancel() : Handle(detail::make<ocelli_cancel>(ocelli_cancel_new)) {}
    void trigger() const { detail::check(ocelli_cancel_trigger(native_handle())); }
};

// Options by name, for loading and for requests: Options{{"top_p", 0.9}, {"choice", {"a", "b"}}}.
class Options : public detail::Handle<ocelli_options> {
  public:
    Options() : Handle(detail::make<ocelli_options>(ocelli_options_new)) {}
    Options(std::initializer_list<detail::Setting> settings) : Options() {
        for (const auto &setting : settings) set(setting.name, setting.value);
    }
    // Takes a bool, a number, a text, a path, a list of texts or ids, Json, or nullopt to unset.
    void set(std::string_view name, const detail::Value &value) {
        value.set(native_handle(), name);
    }
    void set_cancel(const Cancel &cancel) {
        detail::check(ocelli_options_set_cancel(native_handle(), cancel.native_handle()));
    }
    void set_cancel(std::nullopt_t) {
        detail::check(ocelli_options_set_cancel(native_handle(), nullptr));
    }
    // Called on another thread, one call at a time; an empty one removes it. It may trigger a
    // Cancel. If it throws, the load goes on without it, and then throws the same exception.
    void on_progress(std::function<void(const Progress &)> callback) {
        auto watcher = callback ? std::make_unique<detail::Watcher>() : nullptr;
        if (watcher) watcher->callback = std::move(callback);
        detail::check(ocelli_options_set_progress_callback(
            native_handle(), watcher ? detail::Watcher::call : nullptr, watcher.get()));
        watcher_ = std::move(watcher);
    }
    // A JSON object with the lists "loading" and "generation".
    [[nodiscard]] static std::string names() { return ocelli_options_names(); }

  private:
    friend detail::Access;
    std::unique_ptr<detail::Watcher> watcher_{};
};

// A picture, with its own copy of the bytes.
class Image : public detail::Handle<ocelli_image> {
  public:
    [[nodiscard]] static Image open(const std::filesystem::path &path) {
        const auto name = detail::utf8(path);
        return Image(ocelli_image_open, name.data(), name.size());
    }
    // The contents of a JPEG, PNG, WebP, GIF, BMP or TIFF file.
    [[nodiscard]] static Image from_bytes(const void *encoded, std::size_t length) {
        return Image(ocelli_image_from_bytes, bytes(encoded), length);
    }
    [[nodiscard]] static Image from_pixels(PixelFormat format, std::uint32_t width,
                                           std::uint32_t height, Plane plane) {
        return Image(ocelli_image_from_pixels, static_cast<std::uint32_t>(format), width, height,
                     bytes(plane.pixels), plane.length, plane.stride);
    }
    [[nodiscard]] static Image from_planes(PixelFormat format, std::uint32_t width,
                                           std::uint32_t height, Plane luma, Plane chroma) {
        return Image(ocelli_image_from_planes, static_cast<std::uint32_t>(format), width, height,
                     bytes(luma.pixels), luma.length, luma.stride, bytes(chroma.pixels),
                     chroma.length, chroma.stride);
    }
    // A cv::Mat, or a region of one, of type CV_8UC1 (grey), CV_8UC3 (BGR) or CV_8UC4 (BGRA).
    template <class Mat> [[nodiscard]] static Image from_mat(const Mat &mat) {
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
    [[nodiscard]] std::uint32_t width() const { return size().first; }
    [[nodiscard]] std::uint32_t height() const { return size().second; }

  private:
    template <class Call, class... Inputs>
    explicit Image(Call *call, Inputs... inputs)
        : Handle(detail::make<ocelli_image>(call, inputs...)) {}
    static const std::uint8_t *bytes(const void *data) {
        return static_cast<const std::uint8_t *>(data);
    }
    [[nodiscard]] std::pair<std::uint32_t, std::uint32_t> size() const {
        std::pair<std::uint32_t, std::uint32_t> both;
        detail::check(ocelli_image_size(native_handle(), &both.first, &both.second));
        return both;
    }
};

// A conversation: Messages{Role::system, "Be brief.", Role::user, image, "What is this?"}.
// A role starts a turn. Without one, the first turn is the user's.
class Messages : public detail::Handle<ocelli_messages> {
    struct Part {
        Part(Role speaker) : role(speaker) {}
        Part(const Image &picture) : image(&picture) {}
        template <class Text, class = decltype(std::string_view(std::declval<const Text &>())),
                  class = std::enable_if_t<!std::is_null_pointer_v<Text>>>
        Part(const Text &words) : text(words) {}
        std::optional<Role> role{};
        const Image *image = nullptr;
        std::string_view text{};
    };

  public:
    Messages() : Handle(detail::make<ocelli_messages>(ocelli_messages_new)) {}
    Messages(std::initializer_list<Part> parts) : Messages() {
        for (const auto &part : parts) {
            if (part.role)
                begin_turn(*part.role);
            else
                part.image ? add_image(*part.image) : add_text(part.text);
        }
    }
    void begin_turn(Role role) {
        const auto number = static_cast<std::uint32_t>(role);
        detail::check(ocelli_messages_begin_turn(native_handle(), number));
    }
    void add_text(std::string_view text) {
        detail::check(ocelli_messages_add_text(native_handle(), text.data(), text.size()));
    }
    void add_image(const Image &image) {
        detail::check(ocelli_messages_add_image(native_handle(), image.native_handle()));
    }
};

// An answer in the making, and a range of its pieces. The model runs only while it is pulled.
class Generation : public detail::Handle<ocelli_generation> {
  public:
    using iterator = detail::Iterator<Generation, std::string>;
    [[nodiscard]] iterator begin() { return iterator(*this); }
    [[nodiscard]] iterator end() { return {}; }
    // One or more whole characters, or nothing once the answer has ended.
    std::optional<std::string> next() {
        const char *piece = nullptr;
        const auto size = detail::get<std::size_t>(ocelli_generation_next, native_handle(), &piece);
        return piece ? std::make_optional<std::string>(piece, size) : std::nullopt;
    }
    // Runs to the end, and gives the whole text.
    std::string finish() {
        while (next()) continue;
        return text();
    }
    // The answer so far. These refuse a temporary, which has not run yet.
    [[nodiscard]] std::string text() & {
        return detail::text(ocelli_generation_text, native_handle());
    }
    [[nodiscard]] std::string json() & {
        return detail::text(ocelli_generation_json, native_handle());
    }
    [[nodiscard]] FinishReason finish_reason() const {
        return static_cast<FinishReason>(
            detail::get<ocelli_finish_reason>(ocelli_generation_finish_reason, native_handle()));
    }
    [[nodiscard]] Usage usage() const {
        const auto counts = detail::get<ocelli_usage>(ocelli_generation_usage, native_handle());
        return {counts.prompt_tokens, counts.cached_tokens, counts.completion_tokens};
    }
    [[nodiscard]] Timings timings() const {
        using Time = decltype(Timings::load);
        const auto times = detail::get<ocelli_timings>(ocelli_generation_timings, native_handle());
        return {Time(times.load_ms), Time(times.vision_ms), Time(times.prefill_ms),
                Time(times.first_token_ms), Time(times.decode_ms)};
    }

  private:
    friend detail::Access;
    explicit Generation(detail::Owned<ocelli_generation> handle) : Handle(std::move(handle)) {}
};

struct detail::Access {
    static Generation adopt(ocelli_generation *it) {
        return Generation(Owned<ocelli_generation>(it));
    }
    template <class Call, class From>
    static Generation start(Call call, From *from, const Messages &ask, const Options &options) {
        return adopt(
            get<ocelli_generation *>(call, from, ask.native_handle(), options.native_handle()));
    }
    // As check(), for a call that reports progress. The callback's exception came first, and wins.
    static void check_watched(const Options &options, ocelli_error *result) {
        Owned<ocelli_error> failure(result);
        if (auto *watcher = options.watcher_.get()) {
            const std::lock_guard<std::mutex> lock(watcher->mutex);
            if (watcher->thrown) std::rethrow_exception(std::exchange(watcher->thrown, nullptr));
        }
        check(failure.release());
    }
    template <class T, class Call, class... Inputs>
    static Owned<T> load(Call call, const std::filesystem::path &model, const Options &options,
                         Inputs... inputs) {
        const auto name = utf8(model);
        T *output = nullptr;
        auto *result = call(name.data(), name.size(), inputs..., options.native_handle(), &output);
        Owned<T> made(output);
        check_watched(options, result);
        return made;
    }
};

// A loaded model, which any number of threads may share.
class Model : public detail::Handle<ocelli_model> {
  public:
    // `name` is a folder or a hub name.
    explicit Model(const std::filesystem::path &name, const Options &options = {})
        : Handle(detail::Access::load<ocelli_model>(ocelli_model_load, name, options)) {}
    // Starts an answer in a session of its own.
    [[nodiscard]] Generation generate(const Messages &messages, const Options &options = {}) const {
        return detail::Access::start(ocelli_model_generate, native_handle(), messages, options);
    }
    [[nodiscard]] std::size_t count_tokens(const Messages &messages,
                                           const Options &options = {}) const {
        return detail::get<std::size_t>(ocelli_model_count_tokens, native_handle(),
                                        messages.native_handle(), options.native_handle());
    }
    [[nodiscard]] Embeddings embed(const Messages &messages, const Options &options = {}) const {
        const auto owner = detail::make<ocelli_embeddings>(
            ocelli_model_embed, native_handle(), messages.native_handle(), options.native_handle());
        const auto view = detail::get<ocelli_embeddings_view>(ocelli_embeddings_read, owner.get());
        const auto rows = [&view](const auto *first, std::size_t length) {
            return std::vector<std::decay_t<decltype(*first)>>(first, first + view.tokens * length);
        };
        return {rows(view.token_ids, 1), view.width, rows(view.values, view.width), view.axes,
                rows(view.positions, view.axes)};
    }
    // A JSON object: the family, context length, stop tokens, and each stage's engine and device.
    [[nodiscard]] std::string info() const {
        return detail::text(ocelli_model_info, native_handle());
    }
};

// One conversation's KV cache. It gives one answer at a time, and throws Code::busy at a second.
class Session : public detail::Handle<ocelli_session> {
  public:
    explicit Session(const Model &model)
        : Handle(detail::make<ocelli_session>(ocelli_session_new, model.native_handle())) {}
    // Answers the whole conversation, and computes only what is new.
    [[nodiscard]] Generation generate(const Messages &messages, const Options &options = {}) const {
        return detail::Access::start(ocelli_session_generate, native_handle(), messages, options);
    }
    // As generate(), with the last request and its answer put before `messages`.
    [[nodiscard]] Generation continue_with(const Messages &messages,
                                           const Options &options = {}) const {
        return detail::Access::start(ocelli_session_continue, native_handle(), messages, options);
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
        : Handle(detail::make<ocelli_batch>(ocelli_batch_new, session.native_handle())) {}
    // Gives the request's index, which counts from 0.
    std::size_t add(const Messages &messages, const Options &options = {}) {
        return detail::get<std::size_t>(ocelli_batch_add, native_handle(), messages.native_handle(),
                                        options.native_handle());
    }
    using iterator = detail::Iterator<Batch, Ended>;
    [[nodiscard]] iterator begin() { return iterator(*this); }
    [[nodiscard]] iterator end() { return {}; }
    [[nodiscard]] std::optional<Ended> next() {
        std::size_t index = 0;
        auto *ended = detail::get<ocelli_generation *>(ocelli_batch_next, native_handle(), &index);
        if (!ended) return std::nullopt;
        return Ended{index, detail::Access::adopt(ended)};
    }
};

// A model's tokens and stop ids, for samplers beside an engine of your own.
class Vocabulary : public detail::Handle<ocelli_vocabulary> {
  public:
    [[nodiscard]] static Vocabulary from_tokenizer_json(std::string_view json,
                                                        const std::vector<std::uint32_t> &stops) {
        return Vocabulary(ocelli_vocabulary_from_tokenizer_json, json.data(), json.size(),
                          stops.data(), stops.size());
    }
    // Each token's bytes, by id. A control token has none.
    [[nodiscard]] static Vocabulary from_tokens(const std::vector<std::string> &tokens,
                                                const std::vector<std::uint32_t> &stops) {
        std::vector<std::uint8_t> bytes;
        std::vector<std::size_t> lengths;
        for (const auto &token : tokens) {
            bytes.insert(bytes.end(), token.begin(), token.end());
            lengths.push_back(token.size());
        }
        return Vocabulary(ocelli_vocabulary_from_tokens, bytes.data(), lengths.data(),
                          tokens.size(), stops.data(), stops.size());
    }
    [[nodiscard]] std::size_t size() const {
        return detail::get<std::size_t>(ocelli_vocabulary_size, native_handle());
    }

  private:
    template <class Call, class... Inputs>
    explicit Vocabulary(Call *call, Inputs... inputs)
        : Handle(detail::make<ocelli_vocabulary>(call, inputs...)) {}
};

// Chooses one output's tokens from your logits. Arrays are contiguous containers or {data, count}.
class Sampler : public detail::Handle<ocelli_sampler> {
  public:
    explicit Sampler(const Vocabulary &vocabulary, const Options &options = {},
                     const std::vector<std::uint32_t> &prompt_ids = {})
        : Sampler(ocelli_sampler_new, vocabulary.native_handle(), options.native_handle(),
                  prompt_ids.data(), prompt_ids.size()) {}
    // An independent copy, which will draw the same random numbers.
    [[nodiscard]] Sampler clone() const { return Sampler(ocelli_sampler_clone, native_handle()); }
    // Picks a token, and does not accept it.
    [[nodiscard]] std::uint32_t sample(detail::Span<const float> logits) {
        return detail::get<std::uint32_t>(ocelli_sampler_sample, native_handle(), logits.data,
                                          logits.size);
    }
    void accept(std::uint32_t id) { detail::check(ocelli_sampler_accept(native_handle(), id)); }
    // Token `id` may come next if bit `id % 32` of word `id / 32` is set.
    void mask(detail::Span<std::uint32_t> words) const {
        detail::check(ocelli_sampler_mask(native_handle(), words.data, words.size));
    }
    void apply_mask(detail::Span<float> logits) const {
        detail::check(ocelli_sampler_apply_mask(native_handle(), logits.data, logits.size));
    }
    // Tokens that must come next, for you to accept. More may follow them.
    [[nodiscard]] std::vector<std::uint32_t> forced_tokens(std::size_t most = 64) const {
        std::vector<std::uint32_t> ids(most);
        ids.resize(detail::get<std::size_t>(ocelli_sampler_forced_tokens, native_handle(),
                                            ids.data(), most));
        return ids;
    }
    [[nodiscard]] OutputState state() const {
        return static_cast<OutputState>(
            detail::get<ocelli_output_state>(ocelli_sampler_state, native_handle()));
    }
    void rollback(std::size_t n) { detail::check(ocelli_sampler_rollback(native_handle(), n)); }
    void reset() { detail::check(ocelli_sampler_reset(native_handle())); }

  private:
    template <class Call, class... Inputs>
    explicit Sampler(Call *call, Inputs... inputs)
        : Handle(detail::make<ocelli_sampler>(call, inputs...)) {}
};

// The running library's version, and the same as a number to compare with OCELLI_VERSION_NUMBER.
[[nodiscard]] inline std::string version() { return ocelli_version(); }
[[nodiscard]] inline std::uint32_t version_number() noexcept { return ocelli_version_number(); }

// The JSON of `ocelli inspect --json`. It needs no weights and no engine.
[[nodiscard]] inline std::string inspect(const std::filesystem::path &model,
                                         const Messages &messages = {},
                                         const Options &options = {}) {
    const auto report = detail::Access::load<ocelli_report>(ocelli_inspect, model, options,
                                                            messages.native_handle());
    return detail::text(ocelli_report_json, report.get());
}

// The JSON of `ocelli doctor --json`.
[[nodiscard]] inline std::string engines(const Options &options = {}) {
    const auto report = detail::make<ocelli_report>(ocelli_engines, options.native_handle());
    return detail::text(ocelli_report_json, report.get());
}

// Writes a self-contained copy of a model into a new or empty folder.
inline void prepare(const std::filesystem::path &model, const std::filesystem::path &folder,
                    const Options &options = {}) {
    const auto from = detail::utf8(model), to = detail::utf8(folder);
    detail::Access::check_watched(options, ocelli_prepare(from.data(), from.size(), to.data(),
                                                          to.size(), options.native_handle()));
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
    // Never destroyed: an engine may still log while the process exits.
    static Callback *current = nullptr;
    auto held = callback ? std::make_unique<Callback>(std::move(callback)) : nullptr;
    const std::lock_guard<std::mutex> lock(mutex);
    detail::check(ocelli_set_log_callback(static_cast<std::uint32_t>(level), held ? +call : nullptr,
                                          held.get()));
    held.reset(std::exchange(current, held.release()));
}

} // namespace ocelli

#endif // OCELLI_HPP
