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
 * nothing. There is nothing to start or shut down.
 *
 * Text is UTF-8, passed as a pointer and a length in bytes; OCELLI_TEXT supplies both for a C
 * string. Text and bytes that are passed in are borrowed only for the call. Text that is passed out
 * belongs to its handle and is followed by a NUL, so its `length` output may be null.
 *
 * Threads. Any handle may move between threads. Calls that take a handle as const may overlap; the
 * others need it to themselves. A 256 KB stack is enough.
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

// The release that this header belongs to.
#define OCELLI_VERSION_MAJOR 0

#define OCELLI_VERSION_MINOR 1

#define OCELLI_VERSION_PATCH 0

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
  // A picture is damaged or in a format that cannot be read.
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
  // A file could not be read or written.
  OCELLI_ERROR_IO = 13,
  // The session or generation is in use.
  OCELLI_ERROR_BUSY = 14,
  // A fault in ocelli itself.
  OCELLI_ERROR_INTERNAL = 15,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ocelli_code ocelli_code;
#else
typedef uint32_t ocelli_code;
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

// Who speaks in a turn.
enum ocelli_role
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  OCELLI_ROLE_SYSTEM = 1,
  OCELLI_ROLE_USER = 2,
  OCELLI_ROLE_ASSISTANT = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum ocelli_role ocelli_role;
#else
typedef uint32_t ocelli_role;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Ends the requests that were started with it. Those keep its state alive, so it may be freed
// while they run.
typedef struct ocelli_cancel ocelli_cancel;

// A code and a message. It is immutable.
typedef struct ocelli_error ocelli_error;

// An answer in the making. A call that overlaps another on it says OCELLI_ERROR_BUSY.
typedef struct ocelli_generation ocelli_generation;

// A conversation: turns of texts and pictures. A request copies what it needs.
typedef struct ocelli_messages ocelli_messages;

// A loaded model. It is immutable, and any number of threads may use it at once.
typedef struct ocelli_model ocelli_model;

// Options by name, as docs/options.md lists them. Loading reads the loading options and a request
// the others, so one object can serve both. Each call copies what it needs.
//
// A setter refuses an unknown name or an unsuitable value, and then changes nothing.
typedef struct ocelli_options ocelli_options;

// One conversation's KV cache. Each request computes only what follows the longest prefix that the
// cache already holds. It gives one answer at a time, and says OCELLI_ERROR_BUSY to a second.
typedef struct ocelli_session ocelli_session;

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

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The version of the library that is running, such as "0.1.0". The text is static.
const char *ocelli_version(void);

// Makes a handle for the caller to free.
struct ocelli_error *ocelli_cancel_new(struct ocelli_cancel **cancel);

// Has its requests, later ones included, end with OCELLI_FINISH_CANCELLED. Any thread may call
// this while another is inside ocelli_generation_next.
struct ocelli_error *ocelli_cancel_trigger(const struct ocelli_cancel *cancel);

// Frees the handle, and cancels nothing.
void ocelli_cancel_free(struct ocelli_cancel *cancel);

// The error's code; OCELLI_OK for null.
ocelli_code ocelli_error_code(const struct ocelli_error *error);

// The cause and the remedy, in English; "" for null. The text lives as long as the error.
const char *ocelli_error_message(const struct ocelli_error *error);

// Frees an error.
void ocelli_error_free(struct ocelli_error *error);

// Runs the model until there is more text. `*piece` is one or more whole characters, or null once
// the answer has ended. It lives until the next call of this function. An error ends the answer.
struct ocelli_error *ocelli_generation_next(struct ocelli_generation *generation,
                                            const char **piece,
                                            size_t *length);

// The pieces so far, joined. The text lives until the next call of this function.
struct ocelli_error *ocelli_generation_text(struct ocelli_generation *generation,
                                            const char **text,
                                            size_t *length);

// The answer so far as the JSON object of `ocelli run --json`, which also has the token ids and
// their log-probabilities. The text lives until the next call of this function.
struct ocelli_error *ocelli_generation_json(struct ocelli_generation *generation,
                                            const char **json,
                                            size_t *length);

// Why the answer ended.
struct ocelli_error *ocelli_generation_finish_reason(const struct ocelli_generation *generation,
                                                     ocelli_finish_reason *reason);

// The token counts so far.
struct ocelli_error *ocelli_generation_usage(const struct ocelli_generation *generation,
                                             struct ocelli_usage *usage);

// The times so far.
struct ocelli_error *ocelli_generation_timings(const struct ocelli_generation *generation,
                                               struct ocelli_timings *timings);

// Frees the generation. If its answer is unfinished, that ends it and frees its session.
void ocelli_generation_free(struct ocelli_generation *generation);

// Makes an empty list for the caller to free.
struct ocelli_error *ocelli_messages_new(struct ocelli_messages **messages);

// Starts a turn; `role` is an ocelli_role. Adding to an empty list starts a user's turn by itself.
struct ocelli_error *ocelli_messages_begin_turn(struct ocelli_messages *messages, uint32_t role);

// Adds text to the last turn. A control token or an image placeholder in it is only words.
struct ocelli_error *ocelli_messages_add_text(struct ocelli_messages *messages,
                                              const char *text,
                                              size_t length);

// Adds the contents of a JPEG, PNG, WebP, GIF, BMP or TIFF file to the last turn. Only its header
// is checked now; damage further on is reported by ocelli_generation_next.
struct ocelli_error *ocelli_messages_add_image(struct ocelli_messages *messages,
                                               const uint8_t *bytes,
                                               size_t length);

// Frees the list.
void ocelli_messages_free(struct ocelli_messages *messages);

// Loads a folder or a hub name, for the caller to free. `options` may be null.
//
// The first load of a hub model downloads it, and the first with each engine and precision writes
// its graphs into ocelli's cache.
struct ocelli_error *ocelli_model_load(const char *name,
                                       size_t name_length,
                                       const struct ocelli_options *options,
                                       struct ocelli_model **model);

// A JSON object with the model's family, context length and stop tokens, and the engine and device
// that run each stage. The text lives as long as `model`.
struct ocelli_error *ocelli_model_info(const struct ocelli_model *model,
                                       const char **json,
                                       size_t *length);

// Starts an answer in a session of its own; otherwise as ocelli_session_generate.
struct ocelli_error *ocelli_model_generate(const struct ocelli_model *model,
                                           const struct ocelli_messages *messages,
                                           const struct ocelli_options *options,
                                           struct ocelli_generation **generation);

// Frees the handle. The weights go once its sessions and generations have gone too.
void ocelli_model_free(struct ocelli_model *model);

// Makes an empty session for the caller to free.
struct ocelli_error *ocelli_session_new(const struct ocelli_model *model,
                                        struct ocelli_session **session);

// Starts the assistant's answer to the whole conversation so far, for the caller to free.
// `options` may be null. This checks the request and compiles its constraint; the model runs in
// ocelli_generation_next.
struct ocelli_error *ocelli_session_generate(const struct ocelli_session *session,
                                             const struct ocelli_messages *messages,
                                             const struct ocelli_options *options,
                                             struct ocelli_generation **generation);

// Frees the handle. An unfinished generation goes on.
void ocelli_session_free(struct ocelli_session *session);

// Makes a set of default options for the caller to free.
struct ocelli_error *ocelli_options_new(struct ocelli_options **options);

// Sets a whole number, such as "max_new_tokens".
struct ocelli_error *ocelli_options_set_int(struct ocelli_options *options,
                                            const char *name,
                                            size_t name_length,
                                            int64_t value);

// Sets a number, such as "temperature".
struct ocelli_error *ocelli_options_set_float(struct ocelli_options *options,
                                              const char *name,
                                              size_t name_length,
                                              double value);

// Sets a switch, such as "ignore_eos". Any value but 0 is true.
struct ocelli_error *ocelli_options_set_bool(struct ocelli_options *options,
                                             const char *name,
                                             size_t name_length,
                                             int32_t value);

// Sets a text, such as "precision", "regex", or "json_schema" from the schema's text. A constraint
// replaces any earlier one, and is compiled when a request starts.
struct ocelli_error *ocelli_options_set_string(struct ocelli_options *options,
                                               const char *name,
                                               size_t name_length,
                                               const char *value,
                                               size_t value_length);

// Sets any option from JSON, which is how lists and maps are given. `null` unsets an option that
// has no fixed default.
struct ocelli_error *ocelli_options_set_json(struct ocelli_options *options,
                                             const char *name,
                                             size_t name_length,
                                             const char *json,
                                             size_t json_length);

// Lets `cancel` end the requests that start with these options. Null removes it again.
struct ocelli_error *ocelli_options_set_cancel(struct ocelli_options *options,
                                               const struct ocelli_cancel *cancel);

// Frees the options.
void ocelli_options_free(struct ocelli_options *options);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* OCELLI_H */
