// The enums, plain results and error of the C++ interface. Include ocelli.hpp, not this.
// SPDX-License-Identifier: Apache-2.0

#ifndef OCELLI_TYPES_HPP
#define OCELLI_TYPES_HPP

#include <chrono>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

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
enum class Role : std::uint32_t { system = 1, user, assistant, tool };
enum class FinishReason : std::uint32_t { none = 0, stop, length, cancelled };
enum class OutputState : std::uint32_t { partial = 1, valid, complete };
enum class LogLevel : std::uint32_t { error = 1, warning, info, debug };
enum class Task : std::uint32_t { download = 1, prepare };
enum class Kind : std::uint32_t { absent = 0, null, boolean, number, string, array, object };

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

// A function that the model may call.
struct Tool {
    std::string name;
    std::string description{};
    std::string parameters{}; // The JSON Schema of an object. Empty if it takes no arguments.
};

// The model's request to run a tool.
struct ToolCall {
    std::string id; // What Messages::begin_tool_result refers to.
    std::string name;
    std::string arguments; // A JSON object. In an answer, it fits the tool's parameters.
};

// What an answer has gained. Its parts were written in this order, and any may be empty.
struct Delta {
    std::string reasoning, text; // In whole characters.
    std::vector<ToolCall> tool_calls;
};

// How likely the model finds each text of a "choice" constraint as its whole answer.
struct ChoiceScores {
    std::size_t index; // Of the likeliest.
    std::vector<float> probabilities;
};

// How one place in an extraction's value was read.
struct Field {
    std::string pointer;
    Kind kind = Kind::absent;
    std::size_t length = 0; // Of an array or an object.
    float confidence = 0;   // From 0 to 1. An array or an object has that of its least sure field.
    std::optional<std::string> printed; // What the model read, before it was converted.
    std::vector<std::pair<std::string, float>> probabilities; // Of an enum's or a bool's choices.
};

class Error : public std::runtime_error {
  public:
    Error(Code code, const std::string &message) : std::runtime_error(message), code_(code) {}
    Code code() const noexcept { return code_; }

  private:
    Code code_;
};

} // namespace ocelli

#endif // OCELLI_TYPES_HPP
