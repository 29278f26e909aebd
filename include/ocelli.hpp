// ocelli for C++17, over ocelli.h. That header's rules hold here too.
// SPDX-License-Identifier: Apache-2.0
//
// Every failure throws ocelli::Error. Each object owns its handle, and they can be destroyed in any
// order. Nothing that is returned is borrowed. Text is UTF-8. Const members may be called from many
// threads at once; the others need the object to themselves.

#ifndef OCELLI_HPP
#define OCELLI_HPP

#include <exception>
#include <functional>
#include <mutex>

#include "ocelli.h"
#include "ocelli/detail.hpp"
#include "ocelli/extraction.hpp"
#include "ocelli/types.hpp"

namespace ocelli {

class Options;

namespace detail {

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
    // Sets the option "tools". schema_for<T>() gives a struct's members as a tool's parameters.
    void set_tools(const std::vector<Tool> &tools) {
        std::string list;
        for (const auto &[name, description, parameters] : tools) {
            auto tool = R"({"name":)" + detail::Value::quoted(name);
            if (!description.empty())
                tool += R"(,"description":)" + detail::Value::quoted(description);
            if (!parameters.empty()) tool += R"(,"parameters":)" + parameters;
            detail::append(list, tool + '}');
        }
        set("tools", Json{'[' + list + ']'});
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

// A clip: frames with their times. A model takes some of them, by its family's rule.
class Video : public detail::Handle<ocelli_video> {
  public:
    using Handle::Handle;
    using Seconds = std::chrono::duration<double>;
    // Times are not negative, and do not decrease. The clip shares the frames and may outlive them.
    static Video from_frames(const std::vector<Image> &frames, const std::vector<Seconds> &times) {
        if (frames.size() != times.size())
            throw Error(Code::invalid_argument, "a clip needs one time for each frame");
        std::vector<const ocelli_image *> handles(frames.size());
        std::vector<double> seconds(frames.size());
        for (std::size_t index = 0; index < frames.size(); index++) {
            handles[index] = frames[index].native_handle();
            seconds[index] = times[index].count();
        }
        return Video(ocelli_video_free, ocelli_video_from_frames, handles.data(), seconds.data(),
                     frames.size());
    }
    // An animated GIF, WebP or PNG file, with its own timing. A still picture has one frame.
    static Video open(const std::filesystem::path &path) {
        const auto name = detail::utf8(path);
        return Video(ocelli_video_free, ocelli_video_open, name.data(), name.size());
    }
    static Video from_bytes(const void *encoded, std::size_t length) {
        return Video(ocelli_video_free, ocelli_video_from_bytes, detail::bytes(encoded), length);
    }
    std::size_t frame_count() const { return ask<std::size_t>(ocelli_video_frame_count); }
    std::vector<Seconds> times() const {
        const auto *lent = ask<const double *>(ocelli_video_times);
        std::vector<Seconds> all(frame_count());
        for (auto &time : all) time = Seconds(*lent++);
        return all;
    }
    // When it ends. For frames, that is by default their last time plus the usual gap between them.
    Seconds duration() const { return Seconds(ask<double>(ocelli_video_duration)); }
    [[nodiscard]] Video with_duration(Seconds end) const {
        return Video(ocelli_video_free, ocelli_video_with_duration, native_handle(), end.count());
    }
    // The frames from `start` until before `end`, if there are any. They keep their times.
    std::optional<Video> window(Seconds start, Seconds end) const {
        auto *made = ask<ocelli_video *>(ocelli_video_window, start.count(), end.count());
        if (!made) return std::nullopt;
        return Video({made, ocelli_video_free});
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
        Part(const Video &clip) : video(&clip) {}
        template <class Text, class = decltype(std::string_view(std::declval<const Text &>())),
                  class = std::enable_if_t<!std::is_null_pointer_v<Text>>>
        Part(const Text &words) : text(std::string_view(words)) {}
        std::optional<Role> role{};
        const Image *image = nullptr;
        const Video *video = nullptr;
        std::optional<std::string_view> text{};
    };

  public:
    Messages() : Handle(ocelli_messages_free, ocelli_messages_new) {}
    Messages(std::initializer_list<Part> parts) : Messages() {
        for (const auto &part : parts) {
            if (part.role) begin_turn(*part.role);
            if (part.image) add_image(*part.image);
            if (part.video) add_video(*part.video);
            if (part.text) add_text(*part.text);
        }
    }
    void begin_turn(Role role) { run(ocelli_messages_begin_turn, static_cast<uint32_t>(role)); }
    void add_text(std::string_view s) { run(ocelli_messages_add_text, s.data(), s.size()); }
    // The picture stands for all its pages.
    void add_image(const Image &image) { run(ocelli_messages_add_image, image.native_handle()); }
    void add_video(const Video &video) { run(ocelli_messages_add_video, video.native_handle()); }
    // These two add to the last turn, which must be the assistant's.
    void add_reasoning(std::string_view s) {
        run(ocelli_messages_add_reasoning, s.data(), s.size());
    }
    void add_tool_call(const ToolCall &call) {
        run(ocelli_messages_add_tool_call, call.id.data(), call.id.size(), call.name.data(),
            call.name.size(), call.arguments.data(), call.arguments.size());
    }
    // Starts a tool's turn, for the call with this id. Add the result as text or pictures.
    void begin_tool_result(std::string_view call_id) {
        run(ocelli_messages_begin_tool_result, call_id.data(), call_id.size());
    }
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
    // As next(), but also returns for more reasoning and for a whole call.
    std::optional<Delta> next_delta() {
        const auto lent = ask<ocelli_delta>(ocelli_generation_next_delta);
        if (lent.has_ended) return std::nullopt;
        return Delta{{lent.reasoning, lent.reasoning_length},
                     {lent.text, lent.text_length},
                     calls(lent.first_tool_call, lent.tool_call_count)};
    }
    // Runs to the end, and gives the whole text.
    std::string finish() {
        while (next()) continue;
        return text();
    }
    // The answer so far. These refuse a temporary, which has not run yet.
    std::string text() & { return detail::text(ocelli_generation_text, native_handle()); }
    std::string json() & { return detail::text(ocelli_generation_json, native_handle()); }
    std::string reasoning() & { return detail::text(ocelli_generation_reasoning, native_handle()); }
    std::vector<ToolCall> tool_calls() & {
        return calls(0, ask<size_t>(ocelli_generation_tool_call_count));
    }
    std::vector<Warning> warnings() & {
        return detail::warnings(ocelli_generation_warning_count, ocelli_generation_warning,
                                native_handle());
    }
    // With the option choice_probabilities, once the answer has ended.
    std::optional<ChoiceScores> choice() & {
        const auto lent = ask<ocelli_choice_scores>(ocelli_generation_choice);
        if (lent.count == 0) return std::nullopt;
        return ChoiceScores{lent.index, {lent.probabilities, lent.probabilities + lent.count}};
    }
    FinishReason finish_reason() const {
        return FinishReason{ask<ocelli_finish_reason>(ocelli_generation_finish_reason)};
    }
    Usage usage() const { return detail::copy(ask<ocelli_usage>(ocelli_generation_usage)); }
    Timings timings() const { return detail::copy(ask<ocelli_timings>(ocelli_generation_timings)); }
    // Of the usage's completion_tokens. A fourth member there would break structured bindings.
    std::size_t reasoning_tokens() const {
        return ask<ocelli_usage>(ocelli_generation_usage).reasoning_tokens;
    }

  private:
    std::vector<ToolCall> calls(std::size_t first, std::size_t count) {
        std::vector<ToolCall> all(count);
        for (auto &call : all) {
            const auto lent = ask<ocelli_tool_call>(ocelli_generation_tool_call, first++);
            call = {lent.id, lent.name, {lent.arguments, lent.arguments_length}};
        }
        return all;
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
    // `name` is a folder, a GGUF file or a hub name.
    explicit Model(const std::filesystem::path &name, const Options &options = {})
        : Handle(detail::load(ocelli_model_free, ocelli_model_load, detail::utf8(name), options)) {}
    // Starts an answer in a session of its own.
    [[nodiscard]] Generation generate(const Messages &messages, const Options &options = {}) const {
        return detail::start(ocelli_model_generate, native_handle(), messages, options);
    }
    // Reads the values of the options' json_schema from the last message, field by field. That has
    // the pictures, PDF pages, clip or text, and may have an instruction. A cancel throws.
    Extraction extract(const Messages &messages, const Options &options) const {
        return Extraction(ocelli_extraction_free, ocelli_model_extract, native_handle(),
                          messages.native_handle(), options.native_handle());
    }
    // The same with the schema of a T, in place of any constraint among the options.
    template <class T>
    Extracted<T> extract(const Messages &messages, const Options &options = {}) const {
        Options own = options.clone();
        own.set("json_schema", schema_for<T>());
        return Extracted<T>(extract(messages, own));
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
// One may be added at any time, and joins those that run as soon as there is room.
class Batch : public detail::Handle<ocelli_batch> {
  public:
    // `generation.finish()` gives the request's text, or throws its own error.
    struct Ended {
        std::size_t index;
        Generation generation;
    };
    // A piece of a request's text; or after all its pieces, its generation as in Ended.
    struct Streamed {
        std::size_t index;
        std::string piece;
        std::optional<Generation> ended;
    };
    // The session is busy for as long as the batch lives.
    explicit Batch(const Session &session)
        : Handle(ocelli_batch_free, ocelli_batch_new, session.native_handle()) {}
    // Gives the request's index, which counts from 0.
    std::size_t add(const Messages &messages, const Options &options = {}) {
        return ask<size_t>(ocelli_batch_add, messages.native_handle(), options.native_handle());
    }
    // Keeps the KV cache of up to this many ended requests, for later ones that begin as they do.
    void keep_prefixes(std::size_t requests) { run(ocelli_batch_keep_prefixes, requests); }
    using iterator = detail::Iterator<Batch, Ended>;
    iterator begin() { return iterator(*this); }
    iterator end() { return {}; }
    [[nodiscard]] std::optional<Ended> next() {
        std::size_t index = 0;
        auto *ended = ask<ocelli_generation *>(ocelli_batch_next, &index);
        if (!ended) return std::nullopt;
        return Ended{index, Generation({ended, ocelli_generation_free})};
    }
    // As next(), but also returns when a request has more text.
    [[nodiscard]] std::optional<Streamed> next_piece() {
        std::size_t index = 0, size = 0;
        const char *piece = nullptr;
        auto *ended = ask<ocelli_generation *>(ocelli_batch_next_piece, &index, &piece, &size);
        if (ended) return Streamed{index, {}, Generation({ended, ocelli_generation_free})};
        if (!piece) return std::nullopt;
        return Streamed{index, {piece, size}, std::nullopt};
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
