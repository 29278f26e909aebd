/*
 * ocelli: ask a vision-language model about pictures, on your own machine.
 * SPDX-License-Identifier: Apache-2.0
 *
 * These rules hold for every function.
 *
 * Errors. A function that can fail returns null on success, and otherwise an error for the caller
 * to free. It writes its outputs only on success. A null argument is an error unless the function
 * says otherwise. The library never aborts or exits.
 *
 * Handles. The library makes them and the caller frees each once, in any order. Freeing null does
 * nothing. A handle that is passed in stays the caller's, and whatever outlasts the call keeps its
 * own share or copy. There is nothing to start or shut down.
 *
 * Text is UTF-8, passed as a pointer and a length in bytes; OCELLI_TEXT supplies both for a C
 * string. Text and bytes that are passed in are borrowed only for the call. Text that is passed out
 * belongs to its handle and is followed by a NUL, so its `length` output may be null.
 *
 * Threads. Any thread may make any call, and a 256 KB stack is enough. Calls that take a handle as
 * const may overlap. One that takes it as non-const needs it to itself: of two that meet, the later
 * says OCELLI_ERROR_BUSY and does nothing. A free must not overlap any other call on its handle.
 *
 * After fork(), a call on an inherited handle says OCELLI_ERROR_FORKED, and freeing one does
 * nothing. A child can load models of its own only if its parent had not looked for an engine.
 */

#ifndef OCELLI_H
#define OCELLI_H

/* Generated from src/ffi by cbindgen. */

#include <stddef.h>
#include <stdint.h>

/* As a length: the text runs to its first NUL. */
#define OCELLI_NUL_TERMINATED SIZE_MAX

/* The pointer and the length for a C string. */
#define OCELLI_TEXT(string) (string), OCELLI_NUL_TERMINATED

/* This header's release as one number, such as 1002003 for 1.2.3. */
#define OCELLI_VERSION_NUMBER \
  (OCELLI_VERSION_MAJOR * 1000000 + OCELLI_VERSION_MINOR * 1000 + OCELLI_VERSION_PATCH)

/* Define OCELLI_STATIC to link the static library on Windows. */
#if defined(_WIN32) && !defined(OCELLI_STATIC)
#define OCELLI_API __declspec(dllimport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define OCELLI_API __attribute__((visibility("default")))
#else
#define OCELLI_API
#endif

// The release that this header belongs to.
#define OCELLI_VERSION_MAJOR 0

#define OCELLI_VERSION_MINOR 2

#define OCELLI_VERSION_PATCH 0

// The number in the shared library's name. Every release that has it runs the programs that were
// built against an earlier one.
#define OCELLI_ABI_VERSION 1

// How much a log message matters.
enum ocelli_log_level
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // A fault in ocelli itself. The call also returns an error.
  OCELLI_LOG_ERROR = 1,
  // Something was ignored, retried or rebuilt.
  OCELLI_LOG_WARNING = 2,
  // What was chosen, and why.
  OCELLI_LOG_INFO = 3,
  // The engines' own messages.
  OCELLI_LOG_DEBUG = 4,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ocelli_log_level ocelli_log_level;
#else
typedef uint32_t ocelli_log_level;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// A slow part of loading. Later releases may add tasks.
enum ocelli_task
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // Fetching a file from the hub. The units are bytes.
  OCELLI_TASK_DOWNLOAD = 1,
  // Writing a graph for an engine. The units are its operations.
  OCELLI_TASK_PREPARE = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ocelli_task ocelli_task;
#else
typedef uint32_t ocelli_task;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What went wrong. Later releases may add codes.
enum ocelli_code
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // No error.
  OCELLI_OK = 0,
  // An argument, option or message list is not valid.
  OCELLI_ERROR_INVALID_ARGUMENT = 1,
  // A picture is missing, damaged, too short for its size, or in a format that cannot be read.
  OCELLI_ERROR_INVALID_IMAGE = 2,
  // A schema, regular expression or grammar cannot be enforced.
  OCELLI_ERROR_INVALID_CONSTRAINT = 3,
  // The prompt does not fit the model's context.
  OCELLI_ERROR_CONTEXT_OVERFLOW = 4,
  // An input is larger than a stated limit.
  OCELLI_ERROR_LIMIT_EXCEEDED = 5,
  // No such folder, and no such model on the hub or in its cache.
  OCELLI_ERROR_MODEL_NOT_FOUND = 6,
  // The model is of a type, layout or format version that this build cannot run.
  OCELLI_ERROR_UNSUPPORTED_MODEL = 7,
  // A model's files are incomplete or damaged.
  OCELLI_ERROR_INVALID_MODEL = 8,
  // A download failed or was refused.
  OCELLI_ERROR_DOWNLOAD = 9,
  // No usable ONNX Runtime or OpenVINO library was found.
  OCELLI_ERROR_ENGINE_NOT_FOUND = 10,
  // The device is missing, or cannot run the model.
  OCELLI_ERROR_DEVICE_UNAVAILABLE = 11,
  // The engine failed while loading or running a graph.
  OCELLI_ERROR_ENGINE = 12,
  // A file other than a picture could not be read or written.
  OCELLI_ERROR_IO = 13,
  // Another call is using the handle, or the session is still answering.
  OCELLI_ERROR_BUSY = 14,
  // A fault in ocelli itself.
  OCELLI_ERROR_INTERNAL = 15,
  // The call was cancelled. A cancelled answer has a finish reason instead.
  OCELLI_ERROR_CANCELLED = 16,
  // The request's "timeout_ms" was up.
  OCELLI_ERROR_DEADLINE_EXCEEDED = 17,
  // The handle or the engine is from before fork(), and this is the child.
  OCELLI_ERROR_FORKED = 18,
  // The model wrote a value that cannot be made to fit the constraint, such as 31 February.
  OCELLI_ERROR_INVALID_ANSWER = 19,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ocelli_code ocelli_code;
#else
typedef uint32_t ocelli_code;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What a field holds.
enum ocelli_value_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // The value has nothing there: an optional field that the document does not show, say.
  OCELLI_VALUE_ABSENT = 0,
  OCELLI_VALUE_NULL = 1,
  OCELLI_VALUE_BOOLEAN = 2,
  OCELLI_VALUE_NUMBER = 3,
  OCELLI_VALUE_STRING = 4,
  OCELLI_VALUE_ARRAY = 5,
  OCELLI_VALUE_OBJECT = 6,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ocelli_value_kind ocelli_value_kind;
#else
typedef uint32_t ocelli_value_kind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Why an answer ended. Later releases may add reasons.
enum ocelli_finish_reason
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // It has not ended, or it failed.
  OCELLI_FINISH_NONE = 0,
  // At a stop token, a stop string or the end of the constraint. It fits its constraint.
  OCELLI_FINISH_STOP = 1,
  // At the token limit, or with the context full.
  OCELLI_FINISH_LENGTH = 2,
  OCELLI_FINISH_CANCELLED = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ocelli_finish_reason ocelli_finish_reason;
#else
typedef uint32_t ocelli_finish_reason;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How far a sampler's output has come.
enum ocelli_output_state
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // It does not fit the constraint yet.
  OCELLI_OUTPUT_PARTIAL = 1,
  // It fits the constraint, if there is one, and may end or go on.
  OCELLI_OUTPUT_VALID = 2,
  // It fits, and has ended: a stop token was accepted, or no text may follow.
  OCELLI_OUTPUT_COMPLETE = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ocelli_output_state ocelli_output_state;
#else
typedef uint32_t ocelli_output_state;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Which files JSON messages may name. Whoever writes them can have the model describe those files.
enum ocelli_file_access
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // Pictures must be inside the JSON.
  OCELLI_FILES_NONE = 0,
  // Those inside a folder. No link may lead out of it.
  OCELLI_FILES_WITHIN = 1,
  // Any that the process can read.
  OCELLI_FILES_ANY = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ocelli_file_access ocelli_file_access;
#else
typedef uint32_t ocelli_file_access;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How a frame's bytes are laid out. Each channel has 8 bits, and they are named in memory order.
enum ocelli_pixel_format
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  OCELLI_PIXELS_RGB = 1,
  // As a cv::Mat of type CV_8UC3 has them.
  OCELLI_PIXELS_BGR = 2,
  // With alpha that is not premultiplied. It is composited on white.
  OCELLI_PIXELS_RGBA = 3,
  OCELLI_PIXELS_BGRA = 4,
  // Four bytes a pixel, of which the last is ignored, as in most screenshots.
  OCELLI_PIXELS_RGBX = 5,
  OCELLI_PIXELS_BGRX = 6,
  OCELLI_PIXELS_GREY = 7,
  // A plane of luma, then one of U and V in turn for each 2x2 pixels.
  OCELLI_PIXELS_NV12 = 8,
  // Four bytes for each two pixels of a row: luma, U, luma, V. Also called YUY2.
  OCELLI_PIXELS_YUYV = 9,
  // A plane of luma, then one of U and one of V, each with a byte for 2x2 pixels.
  OCELLI_PIXELS_I420 = 10,
  // As NV12, with V before U.
  OCELLI_PIXELS_NV21 = 11,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ocelli_pixel_format ocelli_pixel_format;
#else
typedef uint32_t ocelli_pixel_format;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Who speaks in a turn.
enum ocelli_role
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  OCELLI_ROLE_SYSTEM = 1,
  OCELLI_ROLE_USER = 2,
  OCELLI_ROLE_ASSISTANT = 3,
  // The result of the first call that has none yet. ocelli_messages_begin_tool_result names one.
  OCELLI_ROLE_TOOL = 4,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ocelli_role ocelli_role;
#else
typedef uint32_t ocelli_role;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The weights by which a frame's luma and chroma were made from red, green and blue.
enum ocelli_yuv_matrix
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // Webcams, Android's cameras, JPEG and standard-definition video.
  OCELLI_MATRIX_BT601 = 1,
  // High-definition video.
  OCELLI_MATRIX_BT709 = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ocelli_yuv_matrix ocelli_yuv_matrix;
#else
typedef uint32_t ocelli_yuv_matrix;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The levels that a frame's luma and chroma span.
enum ocelli_yuv_range
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // Luma from 16 to 235, and chroma from 16 to 240, as in most video.
  OCELLI_RANGE_LIMITED = 1,
  // From 0 to 255, as in JPEG and from Android's cameras.
  OCELLI_RANGE_FULL = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ocelli_yuv_range ocelli_yuv_range;
#else
typedef uint32_t ocelli_yuv_range;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Requests that share the decoder's steps, each with its own messages and options. A request may be
// added at any time. It joins those that run as soon as there is room, and computes only what
// follows the longest prefix that it shares with any of them.
typedef struct ocelli_batch ocelli_batch;

// Ends the requests that were started with it. Those keep its state alive, so it may be freed
// while they run.
typedef struct ocelli_cancel ocelli_cancel;

// A prompt as the decoder reads it, for a caller with a decoder of its own. It is immutable.
typedef struct ocelli_embeddings ocelli_embeddings;

// A code and a message. It is immutable.
typedef struct ocelli_error ocelli_error;

// The values that a document shows, and how sure each is. It is immutable, and all the text that it
// lends lives as long as it does.
typedef struct ocelli_extraction ocelli_extraction;

// An answer in the making.
typedef struct ocelli_generation ocelli_generation;

// A picture, with its own copy of the bytes. It is immutable, and any number of threads and
// message lists may share it.
typedef struct ocelli_image ocelli_image;

// A conversation: turns of texts, pictures and clips. A request copies what it needs.
typedef struct ocelli_messages ocelli_messages;

// A loaded model. It is immutable, and any number of threads may use it at once.
typedef struct ocelli_model ocelli_model;

// Options by name, as docs/options.md lists them. Loading reads the loading options and a request
// the others, so one object can serve both. Each call copies what it needs.
//
// A setter refuses an unknown name or an unsuitable value, and then changes nothing.
typedef struct ocelli_options ocelli_options;

// A JSON object, to which later releases may add fields. It is immutable.
typedef struct ocelli_report ocelli_report;

// Chooses the tokens of one output from logits that the caller computes. It needs no model and no
// engine. After OCELLI_ERROR_LIMIT_EXCEEDED or OCELLI_ERROR_INVALID_CONSTRAINT, free it.
typedef struct ocelli_sampler ocelli_sampler;

// One conversation's KV cache. Each request computes only what follows the longest prefix that the
// cache already holds. It gives one answer at a time, and says OCELLI_ERROR_BUSY to a second.
typedef struct ocelli_session ocelli_session;

// A clip: frames with their times, in seconds. It is immutable, and any number of threads and
// message lists may share it.
typedef struct ocelli_video ocelli_video;

// A model's tokens and stop ids, for samplers that run beside an engine of the caller's own. It
// keeps the constraints lately compiled for it. Any number of threads may use it at once.
typedef struct ocelli_vocabulary ocelli_vocabulary;

// Gets one message, which ends in a NUL and is borrowed for the call. Calls come from any thread,
// one at a time. It must not unwind, and may call no ocelli function.
typedef void (*ocelli_log_callback)(void *user_data,
                                    ocelli_log_level level,
                                    const char *message,
                                    size_t length);

// Gets a task's progress; its last call has `done == total`. `name` is the file or the graph, ends
// in a NUL and is borrowed for the call. Calls come from a thread of ocelli's, one at a time for
// each load. It must not unwind, and may call no ocelli function but ocelli_cancel_trigger.
typedef void (*ocelli_progress_callback)(void *user_data,
                                         ocelli_task task,
                                         const char *name,
                                         size_t name_length,
                                         uint64_t done,
                                         uint64_t total);

// The arrays of an ocelli_embeddings, which live as long as it does. They are row-major, with one
// row for each token.
typedef struct ocelli_embeddings_view {
  // Set by the caller to sizeof(ocelli_embeddings_view).
  size_t size;
  size_t tokens;
  const uint32_t *token_ids;
  // The length of a row of `values`.
  size_t width;
  // The text embeddings, with the pictures' features merged in.
  const float *values;
  // The length of a row of `positions`: 1, or 3 for time, row and column.
  size_t axes;
  // Rotary positions. The answer goes on from the highest of them, on every axis.
  const int64_t *positions;
} ocelli_embeddings_view;

// One place in an extraction's value. What does not apply to it is null or 0.
typedef struct ocelli_field {
  // Set by the caller to sizeof(ocelli_field).
  size_t size;
  // Its JSON Pointer; null if it is neither in the value nor among the fields.
  const char *pointer;
  size_t pointer_length;
  ocelli_value_kind kind;
  // 1 for true.
  int boolean;
  // A string itself, or the JSON of a boolean or a number, with all its digits.
  const char *text;
  size_t text_length;
  // The nearest double to a number.
  double number;
  // A number exactly, if `is_integer`.
  int64_t integer;
  // 1 for a whole number within the range of int64_t.
  int is_integer;
  // From 0 to 1, to rank values from doubtful to sure. For an array or an object, that of its
  // least sure field. It is 0 where nothing was read.
  float confidence;
  // How many items an array has, or members an object.
  size_t length;
  // What the model read, before it was converted. Choices and absent values have none.
  const char *printed;
  size_t printed_length;
  // For an enum or a boolean, how many choices ocelli_extraction_choice has.
  size_t choice_count;
} ocelli_field;

// One of the values that an enum or a boolean could have had.
typedef struct ocelli_choice {
  // Set by the caller to sizeof(ocelli_choice).
  size_t size;
  // A string itself, or the JSON of any other value, such as true or null.
  const char *name;
  size_t name_length;
  // Those of a field sum to 1.
  float probability;
} ocelli_choice;

// Something in a request or its answer that was ambiguous, changed or left out.
typedef struct ocelli_warning {
  // Set by the caller to sizeof(ocelli_warning).
  size_t size;
  // For programs to act on, such as "ambiguous_date". docs/values.md lists the codes.
  const char *code;
  // For people.
  const char *message;
  // A JSON Pointer to the value: empty for the whole answer, and null if that is not JSON or the
  // warning is about the request.
  const char *path;
  // The length of `path`, in which a property's name may have a NUL.
  size_t path_length;
} ocelli_warning;

// Token counts.
typedef struct ocelli_usage {
  // Set by the caller to sizeof(ocelli_usage).
  size_t size;
  // In the whole prompt, pictures included.
  size_t prompt_tokens;
  // Of those, how many the session already held.
  size_t cached_tokens;
  // In the answer, without the stop token.
  size_t completion_tokens;
  // Of those, how many are reasoning.
  size_t reasoning_tokens;
} ocelli_usage;

// Times in milliseconds.
typedef struct ocelli_timings {
  // Set by the caller to sizeof(ocelli_timings).
  size_t size;
  // Loading the model, with any download and preparing.
  double load_ms;
  // Decoding, cutting and encoding the pictures.
  double vision_ms;
  // The decoder's pass over the prompt.
  double prefill_ms;
  // From the request to the first token.
  double first_token_ms;
  // From the first token to the last.
  double decode_ms;
} ocelli_timings;

// How likely the model finds each text of a "choice" constraint as its whole answer.
typedef struct ocelli_choice_scores {
  // Set by the caller to sizeof(ocelli_choice_scores).
  size_t size;
  // The likeliest choice's place in the list, from 0.
  size_t index;
  // How many choices there are; 0 if they have not been scored.
  size_t count;
  // One for each choice, in their order. They sum to 1.
  const float *probabilities;
} ocelli_choice_scores;

// What an answer has gained. Its parts were written in the order of the fields.
typedef struct ocelli_delta {
  // Set by the caller to sizeof(ocelli_delta).
  size_t size;
  // 1 once the answer has ended, and nothing is left to give. All parts are then empty.
  int has_ended;
  // More of the reasoning, in whole characters. It may be empty, and is never null.
  const char *reasoning;
  size_t reasoning_length;
  // The same for the text.
  const char *text;
  size_t text_length;
  // The index, for ocelli_generation_tool_call, of the first call that has become whole.
  size_t first_tool_call;
  // How many calls have.
  size_t tool_call_count;
} ocelli_delta;

// The model's request to run a tool. Its texts hold no NUL.
typedef struct ocelli_tool_call {
  // Set by the caller to sizeof(ocelli_tool_call).
  size_t size;
  // What the result refers to, in ocelli_messages_begin_tool_result.
  const char *id;
  // The tool's name.
  const char *name;
  // The text of a JSON object, which fits the tool's parameters.
  const char *arguments;
  size_t arguments_length;
} ocelli_tool_call;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The version of the library that is running, such as "0.2.0". The text is static.
OCELLI_API const char *ocelli_version(void);

// The same as a number, to compare with OCELLI_VERSION_NUMBER.
OCELLI_API uint32_t ocelli_version_number(void);

// Makes an empty batch for the caller to free. The session is busy until then.
OCELLI_API
struct ocelli_error *ocelli_batch_new(const struct ocelli_session *session,
                                      struct ocelli_batch **batch);

// Checks a request and adds it. `options` may be null. The indices count from 0; a request that is
// refused gets none.
OCELLI_API
struct ocelli_error *ocelli_batch_add(struct ocelli_batch *batch,
                                      const struct ocelli_messages *messages,
                                      const struct ocelli_options *options,
                                      size_t *index);

// Keeps the KV cache of up to this many ended requests, for later ones that begin as they do. They
// take at most a quarter of "kv_cache_bytes". It needs ocelli's own attention kernel; elsewhere, and
// by default, only the last request's is kept.
OCELLI_API
struct ocelli_error *ocelli_batch_keep_prefixes(struct ocelli_batch *batch,
                                                size_t requests);

// Runs until a request ends, and hands over its generation for the caller to free; null, with no
// index written, when none is left. ocelli_generation_next on it gives the request's own error, or
// else its whole text as one piece.
OCELLI_API
struct ocelli_error *ocelli_batch_next(struct ocelli_batch *batch,
                                       size_t *index,
                                       struct ocelli_generation **generation);

// As ocelli_batch_next, but also returns when a request has more text. `*piece` is then one or more
// whole characters, which live until the next call of this function, and `*generation` is null.
// When a request has ended, after all its pieces, `*piece` is null. Both are null when none is left.
OCELLI_API
struct ocelli_error *ocelli_batch_next_piece(struct ocelli_batch *batch,
                                             size_t *index,
                                             const char **piece,
                                             size_t *length,
                                             struct ocelli_generation **generation);

// Frees the batch, with any requests that have not ended.
OCELLI_API void ocelli_batch_free(struct ocelli_batch *batch);

// Sends the whole process's messages of `level`, an ocelli_log_level, and graver ones to
// `callback`; null turns the log off, as it is at first. Any thread may call this. Once it has
// returned, the callback before is not running and never will be, so its data can be freed.
OCELLI_API
struct ocelli_error *ocelli_set_log_callback(uint32_t level,
                                             ocelli_log_callback callback,
                                             void *user_data);

// Has `callback` told of downloads and of graphs being written; null removes it. It is called only
// while ocelli_model_load, ocelli_prepare or ocelli_inspect runs with these options.
OCELLI_API
struct ocelli_error *ocelli_options_set_progress_callback(struct ocelli_options *options,
                                                          ocelli_progress_callback callback,
                                                          void *user_data);

// Makes a handle for the caller to free.
OCELLI_API struct ocelli_error *ocelli_cancel_new(struct ocelli_cancel **cancel);

// Has its requests, later ones included, end with OCELLI_FINISH_CANCELLED, and its other calls
// with OCELLI_ERROR_CANCELLED. Any thread may call this while another is inside one of them.
OCELLI_API struct ocelli_error *ocelli_cancel_trigger(const struct ocelli_cancel *cancel);

// Frees the handle, and cancels nothing.
OCELLI_API void ocelli_cancel_free(struct ocelli_cancel *cancel);

// How many tokens the prompt would have, without running anything. `options` may be null.
OCELLI_API
struct ocelli_error *ocelli_model_count_tokens(const struct ocelli_model *model,
                                               const struct ocelli_messages *messages,
                                               const struct ocelli_options *options,
                                               size_t *count);

// Encodes the pictures and embeds the prompt, for the caller to free. `options` may be null.
OCELLI_API
struct ocelli_error *ocelli_model_embed(const struct ocelli_model *model,
                                        const struct ocelli_messages *messages,
                                        const struct ocelli_options *options,
                                        struct ocelli_embeddings **embeddings);

// Lends the arrays.
OCELLI_API
struct ocelli_error *ocelli_embeddings_read(const struct ocelli_embeddings *embeddings,
                                            struct ocelli_embeddings_view *view);

// Frees the embeddings.
OCELLI_API void ocelli_embeddings_free(struct ocelli_embeddings *embeddings);

// The error's code; OCELLI_OK for null.
OCELLI_API ocelli_code ocelli_error_code(const struct ocelli_error *error);

// The cause and the remedy, in English; "" for null. The text lives as long as the error.
OCELLI_API const char *ocelli_error_message(const struct ocelli_error *error);

// Frees an error.
OCELLI_API void ocelli_error_free(struct ocelli_error *error);

// Reads the values of the options' "json_schema" from the last message, which is the user's, field
// by field. That message has the pictures, PDF pages, clip or text, and may have an instruction.
// The result is for the caller to free. The model runs within this call, which a cancel ends with
// OCELLI_ERROR_CANCELLED.
OCELLI_API
struct ocelli_error *ocelli_model_extract(const struct ocelli_model *model,
                                          const struct ocelli_messages *messages,
                                          const struct ocelli_options *options,
                                          struct ocelli_extraction **extraction);

// All of it as a JSON object, with "value", "fields", "warnings", "usage" and "timings".
OCELLI_API
struct ocelli_error *ocelli_extraction_json(const struct ocelli_extraction *extraction,
                                            const char **json,
                                            size_t *length);

// The value alone, as JSON that is valid under the schema.
OCELLI_API
struct ocelli_error *ocelli_extraction_value(const struct ocelli_extraction *extraction,
                                             const char **json,
                                             size_t *length);

// How many values were read or found absent. Arrays and objects count by what they hold.
OCELLI_API
struct ocelli_error *ocelli_extraction_field_count(const struct ocelli_extraction *extraction,
                                                   size_t *count);

// The field at `index`, which counts from 0 in the schema's order.
OCELLI_API
struct ocelli_error *ocelli_extraction_field(const struct ocelli_extraction *extraction,
                                             size_t index,
                                             struct ocelli_field *field);

// What is at a JSON Pointer, such as "/total", "/items" or "/items/0/price"; "" is the whole value.
// Where there is nothing, the kind is OCELLI_VALUE_ABSENT.
OCELLI_API
struct ocelli_error *ocelli_extraction_find(const struct ocelli_extraction *extraction,
                                            const char *pointer,
                                            size_t pointer_length,
                                            struct ocelli_field *field);

// The choice at `index` of the field at a JSON Pointer. They count from 0, to its `choice_count`.
OCELLI_API
struct ocelli_error *ocelli_extraction_choice(const struct ocelli_extraction *extraction,
                                              const char *pointer,
                                              size_t pointer_length,
                                              size_t index,
                                              struct ocelli_choice *choice);

// How many warnings it has.
OCELLI_API
struct ocelli_error *ocelli_extraction_warning_count(const struct ocelli_extraction *extraction,
                                                     size_t *count);

// The warning at `index`, which counts from 0.
OCELLI_API
struct ocelli_error *ocelli_extraction_warning(const struct ocelli_extraction *extraction,
                                               size_t index,
                                               struct ocelli_warning *warning);

// The token counts, summed over all the questions. `cached_tokens` are those that they shared.
OCELLI_API
struct ocelli_error *ocelli_extraction_usage(const struct ocelli_extraction *extraction,
                                             struct ocelli_usage *usage);

// Where the time went.
OCELLI_API
struct ocelli_error *ocelli_extraction_timings(const struct ocelli_extraction *extraction,
                                               struct ocelli_timings *timings);

// Frees the extraction.
OCELLI_API void ocelli_extraction_free(struct ocelli_extraction *extraction);

// Runs the model until there is more text. `*piece` is one or more whole characters, or null once
// the answer has ended. It lives until the next call of this function. An error ends the answer.
//
// The first call waits for one of the model's "max_concurrent_requests" places, and the answer keeps
// it to its end, or until it has not been pulled for a second while another waits. A thread that
// pulled an unfinished answer last does not wait.
OCELLI_API
struct ocelli_error *ocelli_generation_next(struct ocelli_generation *generation,
                                            const char **piece,
                                            size_t *length);

// The pieces so far, joined. The text lives until the next call of this function.
OCELLI_API
struct ocelli_error *ocelli_generation_text(struct ocelli_generation *generation,
                                            const char **text,
                                            size_t *length);

// The answer so far as the JSON object of `ocelli run --json`, which also has the token ids,
// their log-probabilities and any beams. The text lives until the next call of this function.
OCELLI_API
struct ocelli_error *ocelli_generation_json(struct ocelli_generation *generation,
                                            const char **json,
                                            size_t *length);

// Why the answer ended.
OCELLI_API
struct ocelli_error *ocelli_generation_finish_reason(const struct ocelli_generation *generation,
                                                     ocelli_finish_reason *reason);

// The token counts so far.
OCELLI_API
struct ocelli_error *ocelli_generation_usage(const struct ocelli_generation *generation,
                                             struct ocelli_usage *usage);

// The times so far.
OCELLI_API
struct ocelli_error *ocelli_generation_timings(const struct ocelli_generation *generation,
                                               struct ocelli_timings *timings);

// The scores that the option "choice_probabilities" asks for, once the answer has ended. The array
// lives until the next call of this function.
OCELLI_API
struct ocelli_error *ocelli_generation_choice(struct ocelli_generation *generation,
                                              struct ocelli_choice_scores *scores);

// How many warnings the answer has so far. The list is complete once the answer has ended.
OCELLI_API
struct ocelli_error *ocelli_generation_warning_count(const struct ocelli_generation *generation,
                                                     size_t *count);

// The warning at `index`, which counts from 0. Its texts live until the next call of this function.
OCELLI_API
struct ocelli_error *ocelli_generation_warning(struct ocelli_generation *generation,
                                               size_t index,
                                               struct ocelli_warning *warning);

// Frees the generation. If its answer is unfinished, that ends it and frees its session.
OCELLI_API void ocelli_generation_free(struct ocelli_generation *generation);

// Makes a picture for the caller to free, from the contents of a JPEG, PNG, WebP, GIF, BMP, TIFF,
// PNM, HEIC, AVIF, JPEG XL or PDF file. Only its header is checked now; damage further on is
// reported by the request that uses it.
OCELLI_API
struct ocelli_error *ocelli_image_from_bytes(const uint8_t *bytes,
                                             size_t length,
                                             struct ocelli_image **image);

// As ocelli_image_from_bytes, from a file, which is read now. The path is UTF-8 on every system.
OCELLI_API
struct ocelli_error *ocelli_image_open(const char *path,
                                       size_t path_length,
                                       struct ocelli_image **image);

// Makes a picture for the caller to free, from a frame whose top row comes first. `format` is an
// ocelli_pixel_format, `length` the bytes at `pixels`, and `stride` the bytes from one row to the
// next. A second plane starts `stride * height` bytes in, and has the same stride. I420's second
// and third have half of it, rounded up. YUV is read as BT.601 with limited range.
OCELLI_API
struct ocelli_error *ocelli_image_from_pixels(uint32_t format,
                                              uint32_t width,
                                              uint32_t height,
                                              const uint8_t *pixels,
                                              size_t length,
                                              size_t stride,
                                              struct ocelli_image **image);

// As ocelli_image_from_pixels, for a frame whose two planes lie apart, as a video decoder's do.
OCELLI_API
struct ocelli_error *ocelli_image_from_planes(uint32_t format,
                                              uint32_t width,
                                              uint32_t height,
                                              const uint8_t *luma,
                                              size_t luma_length,
                                              size_t luma_stride,
                                              const uint8_t *chroma,
                                              size_t chroma_length,
                                              size_t chroma_stride,
                                              struct ocelli_image **image);

// As ocelli_image_from_pixels, for a YUV frame with the ocelli_yuv_matrix and ocelli_yuv_range
// that its source states. Give each of the format's planes, and a length of 0 for the rest. Or
// give only `first`, which then holds them all as for ocelli_image_from_pixels.
OCELLI_API
struct ocelli_error *ocelli_image_from_yuv(uint32_t format,
                                           uint32_t matrix,
                                           uint32_t range,
                                           uint32_t width,
                                           uint32_t height,
                                           const uint8_t *first,
                                           size_t first_length,
                                           size_t first_stride,
                                           const uint8_t *second,
                                           size_t second_length,
                                           size_t second_stride,
                                           const uint8_t *third,
                                           size_t third_length,
                                           size_t third_stride,
                                           struct ocelli_image **image);

// The number of pages, which is 1 for all but a multi-page TIFF or PDF. Thumbnails are not pages.
OCELLI_API
struct ocelli_error *ocelli_image_page_count(const struct ocelli_image *image,
                                             size_t *count);

// Makes a picture for the caller to free, of the page at `index`, counted from 0. It shares the
// bytes of `image`, and either may be freed first.
OCELLI_API
struct ocelli_error *ocelli_image_page(const struct ocelli_image *image,
                                       size_t index,
                                       struct ocelli_image **page);

// The size in pixels, when upright. Of several pages, it is the first one's.
OCELLI_API
struct ocelli_error *ocelli_image_size(const struct ocelli_image *image,
                                       uint32_t *width,
                                       uint32_t *height);

// Frees the handle. Message lists and requests keep the picture for as long as they need it.
OCELLI_API void ocelli_image_free(struct ocelli_image *image);

// Moves a limit, such as "image_pixels", for the whole process from now on. docs/limits.md lists
// them. Any thread may call it at any time.
OCELLI_API
struct ocelli_error *ocelli_set_limit(const char *name,
                                      size_t name_length,
                                      uint64_t value);

// The present value of a limit. Any thread may call it at any time.
OCELLI_API struct ocelli_error *ocelli_limit(const char *name, size_t name_length, uint64_t *value);

// Makes an empty list for the caller to free.
OCELLI_API struct ocelli_error *ocelli_messages_new(struct ocelli_messages **messages);

// Starts a turn; `role` is an ocelli_role. Adding to an empty list starts a user's turn by itself.
OCELLI_API
struct ocelli_error *ocelli_messages_begin_turn(struct ocelli_messages *messages,
                                                uint32_t role);

// Adds text to the last turn. A control token or an image placeholder in it is only words.
OCELLI_API
struct ocelli_error *ocelli_messages_add_text(struct ocelli_messages *messages,
                                              const char *text,
                                              size_t length);

// Adds a picture to the last turn, with all its pages. The list shares it, so the caller may free
// `image` at once.
OCELLI_API
struct ocelli_error *ocelli_messages_add_image(struct ocelli_messages *messages,
                                               const struct ocelli_image *image);

// Adds a clip to the last turn. The list shares it, so the caller may free `video` at once.
OCELLI_API
struct ocelli_error *ocelli_messages_add_video(struct ocelli_messages *messages,
                                               const struct ocelli_video *video);

// Adds the turns of a JSON list of messages, or of a request that has one as "messages", in any
// spelling of docs/messages.md. A request's other fields, such as "max_tokens", are set in `options`,
// so give each request an ocelli_options_clone of those that you reuse. For a list, `options` may be
// null. `files` is an ocelli_file_access, and relative paths start from `folder`, which is the
// working folder if it is empty. After an error nothing has changed.
OCELLI_API
struct ocelli_error *ocelli_messages_add_json(struct ocelli_messages *messages,
                                              const char *json,
                                              size_t json_length,
                                              uint32_t files,
                                              const char *folder,
                                              size_t folder_length,
                                              struct ocelli_options *options);

// Frees the list.
OCELLI_API void ocelli_messages_free(struct ocelli_messages *messages);

// Loads a folder, a GGUF file or a hub name, for the caller to free. `options` may be null.
//
// The first load of a hub model downloads it, and the first with each engine and precision writes
// its graphs into ocelli's cache.
OCELLI_API
struct ocelli_error *ocelli_model_load(const char *name,
                                       size_t name_length,
                                       const struct ocelli_options *options,
                                       struct ocelli_model **model);

// A JSON object with the model's family, context length and stop tokens, and the engine and device
// that run each stage. The text lives as long as `model`.
OCELLI_API
struct ocelli_error *ocelli_model_info(const struct ocelli_model *model,
                                       const char **json,
                                       size_t *length);

// Starts an answer in a session of its own; otherwise as ocelli_session_generate.
OCELLI_API
struct ocelli_error *ocelli_model_generate(const struct ocelli_model *model,
                                           const struct ocelli_messages *messages,
                                           const struct ocelli_options *options,
                                           struct ocelli_generation **generation);

// Frees the handle. The weights go once its sessions and generations have gone too.
OCELLI_API void ocelli_model_free(struct ocelli_model *model);

// Makes an empty session for the caller to free.
OCELLI_API
struct ocelli_error *ocelli_session_new(const struct ocelli_model *model,
                                        struct ocelli_session **session);

// Starts the assistant's answer to the whole conversation so far, for the caller to free.
// `options` may be null. This checks the request and compiles its constraint; the model runs in
// ocelli_generation_next.
OCELLI_API
struct ocelli_error *ocelli_session_generate(const struct ocelli_session *session,
                                             const struct ocelli_messages *messages,
                                             const struct ocelli_options *options,
                                             struct ocelli_generation **generation);

// As ocelli_session_generate, with the last request's messages and its answer put before
// `messages`. A request that was cancelled or that failed does not count.
OCELLI_API
struct ocelli_error *ocelli_session_continue(const struct ocelli_session *session,
                                             const struct ocelli_messages *messages,
                                             const struct ocelli_options *options,
                                             struct ocelli_generation **generation);

// Frees the handle. An unfinished generation goes on.
OCELLI_API void ocelli_session_free(struct ocelli_session *session);

// The names that the setters take, as a JSON object with the lists "loading" and "generation".
// The text is static.
OCELLI_API const char *ocelli_options_names(void);

// Makes a set of default options for the caller to free.
OCELLI_API struct ocelli_error *ocelli_options_new(struct ocelli_options **options);

// Makes an independent copy for the caller to free, with the same cancel handle and progress
// callback.
OCELLI_API
struct ocelli_error *ocelli_options_clone(const struct ocelli_options *options,
                                          struct ocelli_options **copy);

// Sets a whole number, such as "max_new_tokens".
OCELLI_API
struct ocelli_error *ocelli_options_set_int(struct ocelli_options *options,
                                            const char *name,
                                            size_t name_length,
                                            int64_t value);

// Sets a number, such as "temperature".
OCELLI_API
struct ocelli_error *ocelli_options_set_float(struct ocelli_options *options,
                                              const char *name,
                                              size_t name_length,
                                              double value);

// Sets a switch, such as "ignore_eos". Any value but 0 is true.
OCELLI_API
struct ocelli_error *ocelli_options_set_bool(struct ocelli_options *options,
                                             const char *name,
                                             size_t name_length,
                                             int32_t value);

// Sets a text, such as "precision", "regex", or "json_schema" from the schema's text. A constraint
// replaces any earlier one, and is compiled when a request starts.
OCELLI_API
struct ocelli_error *ocelli_options_set_string(struct ocelli_options *options,
                                               const char *name,
                                               size_t name_length,
                                               const char *value,
                                               size_t value_length);

// Sets any option from JSON, which is how lists and maps are given. `null` unsets an option that
// has no fixed default. A schema's numbers keep all their digits.
OCELLI_API
struct ocelli_error *ocelli_options_set_json(struct ocelli_options *options,
                                             const char *name,
                                             size_t name_length,
                                             const char *json,
                                             size_t json_length);

// Lets `cancel` end the requests that start with these options, and any download or writing of
// graphs that a load with them does. The options keep its state alive. Null removes it again.
OCELLI_API
struct ocelli_error *ocelli_options_set_cancel(struct ocelli_options *options,
                                               const struct ocelli_cancel *cancel);

// Frees the options.
OCELLI_API void ocelli_options_free(struct ocelli_options *options);

// Makes the report of `ocelli inspect --json` for the caller to free: what a model is, and what it
// would be fed. It needs no weights and no engine. `messages` and `options` may be null.
OCELLI_API
struct ocelli_error *ocelli_inspect(const char *name,
                                    size_t name_length,
                                    const struct ocelli_messages *messages,
                                    const struct ocelli_options *options,
                                    struct ocelli_report **report);

// Makes the report of `ocelli doctor --json` for the caller to free: the engines and devices that
// a load would find. It loads their libraries. `options` may be null.
OCELLI_API
struct ocelli_error *ocelli_engines(const struct ocelli_options *options,
                                    struct ocelli_report **report);

// The report's text, which lives as long as the report.
OCELLI_API
struct ocelli_error *ocelli_report_json(const struct ocelli_report *report,
                                        const char **json,
                                        size_t *length);

// Frees the report.
OCELLI_API void ocelli_report_free(struct ocelli_report *report);

// Writes a self-contained copy of a model into a new or empty folder, to ship and to load like any
// other. It needs no engine. `options` may be null.
OCELLI_API
struct ocelli_error *ocelli_prepare(const char *name,
                                    size_t name_length,
                                    const char *folder,
                                    size_t folder_length,
                                    const struct ocelli_options *options);

// Makes a sampler for the caller to free, and compiles its constraint. `options` may be null;
// docs/constraints.md lists those that apply. The penalties read `prompt_ids`, which may be empty.
OCELLI_API
struct ocelli_error *ocelli_sampler_new(const struct ocelli_vocabulary *vocabulary,
                                        const struct ocelli_options *options,
                                        const uint32_t *prompt_ids,
                                        size_t prompt_count,
                                        struct ocelli_sampler **sampler);

// Fills `count` words with the tokens that the constraint lets come next: token `id` is bit
// `id % 32` of word `id / 32`. Ids beyond the vocabulary are never allowed.
OCELLI_API
struct ocelli_error *ocelli_sampler_mask(const struct ocelli_sampler *sampler,
                                         uint32_t *words,
                                         size_t count);

// Sets the logits of the tokens outside the mask to minus infinity, and changes no other.
OCELLI_API
struct ocelli_error *ocelli_sampler_apply_mask(const struct ocelli_sampler *sampler,
                                               float *logits,
                                               size_t count);

// Picks a token from a model's raw logits, with the penalties, the mask and the filters. It does
// not accept the token. There may be more or fewer logits than the vocabulary has tokens.
OCELLI_API
struct ocelli_error *ocelli_sampler_sample(struct ocelli_sampler *sampler,
                                           const float *logits,
                                           size_t count,
                                           uint32_t *id);

// Adds a token to the output. One outside the mask is OCELLI_ERROR_INVALID_ARGUMENT, and changes
// nothing.
OCELLI_API struct ocelli_error *ocelli_sampler_accept(struct ocelli_sampler *sampler, uint32_t id);

// Writes at most `capacity` of the tokens that the constraint forces next, for the caller to accept
// and to feed in one step. None come before the first token, and more may follow these. They
// stop short of an id that the last logits had no place for.
OCELLI_API
struct ocelli_error *ocelli_sampler_forced_tokens(const struct ocelli_sampler *sampler,
                                                  uint32_t *ids,
                                                  size_t capacity,
                                                  size_t *count);

// Whether the tokens accepted so far are a valid output, and whether it has ended.
OCELLI_API
struct ocelli_error *ocelli_sampler_state(const struct ocelli_sampler *sampler,
                                          ocelli_output_state *state);

// Takes back the last `count` accepted tokens, a stop token included. The random numbers go on, so
// sampling again may give another token.
OCELLI_API
struct ocelli_error *ocelli_sampler_rollback(struct ocelli_sampler *sampler,
                                             size_t count);

// Takes back every token. With a seed, the random numbers start again too.
OCELLI_API struct ocelli_error *ocelli_sampler_reset(struct ocelli_sampler *sampler);

// Makes an independent copy for the caller to free. It will draw the same random numbers.
OCELLI_API
struct ocelli_error *ocelli_sampler_clone(const struct ocelli_sampler *sampler,
                                          struct ocelli_sampler **copy);

// Frees the sampler.
OCELLI_API void ocelli_sampler_free(struct ocelli_sampler *sampler);

// Adds a call to the last turn, which must be the assistant's. `arguments` is the text of a JSON
// object. `id` may be empty if the results come in the order of the calls.
OCELLI_API
struct ocelli_error *ocelli_messages_add_tool_call(struct ocelli_messages *messages,
                                                   const char *id,
                                                   size_t id_length,
                                                   const char *name,
                                                   size_t name_length,
                                                   const char *arguments,
                                                   size_t arguments_length);

// Adds what the model thought to the last turn, which must be the assistant's. The model's template
// decides whether the model sees it again.
OCELLI_API
struct ocelli_error *ocelli_messages_add_reasoning(struct ocelli_messages *messages,
                                                   const char *text,
                                                   size_t length);

// Starts a tool's turn, for the call with this id. Add the result to it as text or pictures.
OCELLI_API
struct ocelli_error *ocelli_messages_begin_tool_result(struct ocelli_messages *messages,
                                                       const char *call_id,
                                                       size_t length);

// As ocelli_generation_next, but also returns for more reasoning and for a whole call. Text goes to
// whichever of the two functions asks first. A batch's generation gives its request's own error, or
// else its whole answer at once. The texts live until the next call of this function.
OCELLI_API
struct ocelli_error *ocelli_generation_next_delta(struct ocelli_generation *generation,
                                                  struct ocelli_delta *delta);

// What a thinking model has written before its answer so far; empty for other models. The text
// lives until the next call of this function.
OCELLI_API
struct ocelli_error *ocelli_generation_reasoning(struct ocelli_generation *generation,
                                                 const char **text,
                                                 size_t *length);

// How many whole calls the answer has so far. The option "tools" says what it may call.
OCELLI_API
struct ocelli_error *ocelli_generation_tool_call_count(const struct ocelli_generation *generation,
                                                       size_t *count);

// The call at `index`, which counts from 0. Its texts live until the next call of this function.
OCELLI_API
struct ocelli_error *ocelli_generation_tool_call(struct ocelli_generation *generation,
                                                 size_t index,
                                                 struct ocelli_tool_call *call);

// Makes a clip for the caller to free, from `count` pictures and the time of each. There is at
// least one, and times are not negative and do not decrease. The clip shares the pictures, so the
// caller may free them at once.
OCELLI_API
struct ocelli_error *ocelli_video_from_frames(const struct ocelli_image *const *frames,
                                              const double *times,
                                              size_t count,
                                              struct ocelli_video **video);

// Makes a clip for the caller to free, from the contents of an animated GIF, WebP or PNG file, with
// the file's own timing. A still picture is a clip of one frame. The library decodes no MP4 or other
// film: give its frames to ocelli_video_from_frames.
OCELLI_API
struct ocelli_error *ocelli_video_from_bytes(const uint8_t *bytes,
                                             size_t length,
                                             struct ocelli_video **video);

// As ocelli_video_from_bytes, from a file, which is read now. The path is UTF-8 on every system.
OCELLI_API
struct ocelli_error *ocelli_video_open(const char *path,
                                       size_t path_length,
                                       struct ocelli_video **video);

// Makes a clip for the caller to free, of the same frames, that ends at `seconds`. Without this, a
// clip from frames ends at its last time plus the usual gap between them.
OCELLI_API
struct ocelli_error *ocelli_video_with_duration(const struct ocelli_video *video,
                                                double seconds,
                                                struct ocelli_video **changed);

// Makes a clip for the caller to free, of the frames from `start` until before `end`. They keep
// their times, and either clip may be freed first. If there are none, `*window` is null.
OCELLI_API
struct ocelli_error *ocelli_video_window(const struct ocelli_video *video,
                                         double start,
                                         double end,
                                         struct ocelli_video **window);

// The number of frames. A model takes some of them, by its family's rule.
OCELLI_API
struct ocelli_error *ocelli_video_frame_count(const struct ocelli_video *video,
                                              size_t *count);

// The time of each of the ocelli_video_frame_count frames. The array belongs to the handle.
OCELLI_API
struct ocelli_error *ocelli_video_times(const struct ocelli_video *video,
                                        const double **times);

// The time at which the clip ends.
OCELLI_API
struct ocelli_error *ocelli_video_duration(const struct ocelli_video *video,
                                           double *seconds);

// Frees the handle. Message lists and requests keep the clip for as long as they need it.
OCELLI_API void ocelli_video_free(struct ocelli_video *video);

// Makes a vocabulary from the text of a tokenizer.json, for the caller to free. A constraint then
// holds for the text that this tokenizer decodes.
OCELLI_API
struct ocelli_error *ocelli_vocabulary_from_tokenizer_json(const char *json,
                                                           size_t json_length,
                                                           const uint32_t *stop_ids,
                                                           size_t stop_count,
                                                           struct ocelli_vocabulary **vocabulary);

// Makes a vocabulary for the caller to free. `bytes` holds the bytes of `count` tokens end to end,
// and `lengths` how many each has: 0 for a control token, which no constraint allows. A constraint
// then holds for the output's bytes, joined.
OCELLI_API
struct ocelli_error *ocelli_vocabulary_from_tokens(const uint8_t *bytes,
                                                   const size_t *lengths,
                                                   size_t count,
                                                   const uint32_t *stop_ids,
                                                   size_t stop_count,
                                                   struct ocelli_vocabulary **vocabulary);

// One more than the highest id.
OCELLI_API
struct ocelli_error *ocelli_vocabulary_size(const struct ocelli_vocabulary *vocabulary,
                                            size_t *size);

// Frees the vocabulary. Its samplers go on.
OCELLI_API void ocelli_vocabulary_free(struct ocelli_vocabulary *vocabulary);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* OCELLI_H */
