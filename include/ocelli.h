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
 * others need it to themselves, as does every call on a generation. A 256 KB stack is enough.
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
  // The call was cancelled. A cancelled answer has a finish reason instead.
  OCELLI_ERROR_CANCELLED = 16,
  // The request's "timeout_ms" was up.
  OCELLI_ERROR_DEADLINE_EXCEEDED = 17,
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

// Requests that share the decoder's steps, each with its own messages and options. Those that were
// added before a call of ocelli_batch_next start together, and neighbours that begin alike compute
// that part once. Later ones start when those have ended.
typedef struct ocelli_batch ocelli_batch;

// Ends the requests that were started with it. Those keep its state alive, so it may be freed
// while they run.
typedef struct ocelli_cancel ocelli_cancel;

// A prompt as the decoder reads it, for a caller with a decoder of its own. It is immutable.
typedef struct ocelli_embeddings ocelli_embeddings;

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

// Chooses the tokens of one output from logits that the caller computes. It needs no model and no
// engine. After OCELLI_ERROR_LIMIT_EXCEEDED or OCELLI_ERROR_INVALID_CONSTRAINT, free it.
typedef struct ocelli_sampler ocelli_sampler;

// One conversation's KV cache. Each request computes only what follows the longest prefix that the
// cache already holds. It gives one answer at a time, and says OCELLI_ERROR_BUSY to a second.
typedef struct ocelli_session ocelli_session;

// A model's tokens and stop ids, for samplers that run beside an engine of the caller's own. It
// keeps the constraints lately compiled for it. Any number of threads may use it at once.
typedef struct ocelli_vocabulary ocelli_vocabulary;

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

// Makes an empty batch for the caller to free. The session is busy until then.
struct ocelli_error *ocelli_batch_new(const struct ocelli_session *session,
                                      struct ocelli_batch **batch);

// Checks a request and adds it. `options` may be null. The indices count from 0; a request that is
// refused gets none.
struct ocelli_error *ocelli_batch_add(struct ocelli_batch *batch,
                                      const struct ocelli_messages *messages,
                                      const struct ocelli_options *options,
                                      size_t *index);

// Runs until a request ends, and hands over its generation for the caller to free; null, with no
// index written, when none is left. ocelli_generation_next on it gives the request's own error, or
// else its whole text as one piece.
struct ocelli_error *ocelli_batch_next(struct ocelli_batch *batch,
                                       size_t *index,
                                       struct ocelli_generation **generation);

// Frees the batch, with any requests that have not ended.
void ocelli_batch_free(struct ocelli_batch *batch);

// Makes a handle for the caller to free.
struct ocelli_error *ocelli_cancel_new(struct ocelli_cancel **cancel);

// Has its requests, later ones included, end with OCELLI_FINISH_CANCELLED. Any thread may call
// this while another is inside ocelli_generation_next.
struct ocelli_error *ocelli_cancel_trigger(const struct ocelli_cancel *cancel);

// Frees the handle, and cancels nothing.
void ocelli_cancel_free(struct ocelli_cancel *cancel);

// How many tokens the prompt would have, without running anything. `options` may be null.
struct ocelli_error *ocelli_model_count_tokens(const struct ocelli_model *model,
                                               const struct ocelli_messages *messages,
                                               const struct ocelli_options *options,
                                               size_t *count);

// Encodes the pictures and embeds the prompt, for the caller to free. `options` may be null.
struct ocelli_error *ocelli_model_embed(const struct ocelli_model *model,
                                        const struct ocelli_messages *messages,
                                        const struct ocelli_options *options,
                                        struct ocelli_embeddings **embeddings);

// Lends the arrays.
struct ocelli_error *ocelli_embeddings_read(const struct ocelli_embeddings *embeddings,
                                            struct ocelli_embeddings_view *view);

// Frees the embeddings.
void ocelli_embeddings_free(struct ocelli_embeddings *embeddings);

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

// As ocelli_session_generate, with the last request's messages and its answer put before
// `messages`. A request that was cancelled or that failed does not count.
struct ocelli_error *ocelli_session_continue(const struct ocelli_session *session,
                                             const struct ocelli_messages *messages,
                                             const struct ocelli_options *options,
                                             struct ocelli_generation **generation);

// Frees the handle. An unfinished generation goes on.
void ocelli_session_free(struct ocelli_session *session);

// The names that the setters take, as a JSON object with the lists "loading" and "generation".
// The text is static.
const char *ocelli_options_names(void);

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

// Makes a sampler for the caller to free, and compiles its constraint. `options` may be null;
// docs/constraints.md lists those that apply. The penalties read `prompt_ids`, which may be empty.
struct ocelli_error *ocelli_sampler_new(const struct ocelli_vocabulary *vocabulary,
                                        const struct ocelli_options *options,
                                        const uint32_t *prompt_ids,
                                        size_t prompt_count,
                                        struct ocelli_sampler **sampler);

// Fills `count` words with the tokens that the constraint lets come next: token `id` is bit
// `id % 32` of word `id / 32`. Ids beyond the vocabulary are never allowed.
struct ocelli_error *ocelli_sampler_mask(const struct ocelli_sampler *sampler,
                                         uint32_t *words,
                                         size_t count);

// Sets the logits of the tokens outside the mask to minus infinity, and changes no other.
struct ocelli_error *ocelli_sampler_apply_mask(const struct ocelli_sampler *sampler,
                                               float *logits,
                                               size_t count);

// Picks a token from a model's raw logits, with the penalties, the mask and the filters. It does
// not accept the token. There may be more or fewer logits than the vocabulary has tokens.
struct ocelli_error *ocelli_sampler_sample(struct ocelli_sampler *sampler,
                                           const float *logits,
                                           size_t count,
                                           uint32_t *id);

// Adds a token to the output. One outside the mask is OCELLI_ERROR_INVALID_ARGUMENT, and changes
// nothing.
struct ocelli_error *ocelli_sampler_accept(struct ocelli_sampler *sampler, uint32_t id);

// Writes at most `capacity` of the tokens that the constraint forces next, for the caller to accept
// and to feed in one step. None come before the first token, and more may follow these.
struct ocelli_error *ocelli_sampler_forced_tokens(const struct ocelli_sampler *sampler,
                                                  uint32_t *ids,
                                                  size_t capacity,
                                                  size_t *count);

// Whether the tokens accepted so far are a valid output, and whether it has ended.
struct ocelli_error *ocelli_sampler_state(const struct ocelli_sampler *sampler,
                                          ocelli_output_state *state);

// Takes back the last `count` accepted tokens, a stop token included. The random numbers go on, so
// sampling again may give another token.
struct ocelli_error *ocelli_sampler_rollback(struct ocelli_sampler *sampler, size_t count);

// Takes back every token. With a seed, the random numbers start again too.
struct ocelli_error *ocelli_sampler_reset(struct ocelli_sampler *sampler);

// Makes an independent copy for the caller to free. It will draw the same random numbers.
struct ocelli_error *ocelli_sampler_clone(const struct ocelli_sampler *sampler,
                                          struct ocelli_sampler **copy);

// Frees the sampler.
void ocelli_sampler_free(struct ocelli_sampler *sampler);

// Makes a vocabulary from the text of a tokenizer.json, for the caller to free. A constraint then
// holds for the text that this tokenizer decodes.
struct ocelli_error *ocelli_vocabulary_from_tokenizer_json(const char *json,
                                                           size_t json_length,
                                                           const uint32_t *stop_ids,
                                                           size_t stop_count,
                                                           struct ocelli_vocabulary **vocabulary);

// Makes a vocabulary for the caller to free. `bytes` holds the bytes of `count` tokens end to end,
// and `lengths` how many each has: 0 for a control token, which no constraint allows. A constraint
// then holds for the output's bytes, joined.
struct ocelli_error *ocelli_vocabulary_from_tokens(const uint8_t *bytes,
                                                   const size_t *lengths,
                                                   size_t count,
                                                   const uint32_t *stop_ids,
                                                   size_t stop_count,
                                                   struct ocelli_vocabulary **vocabulary);

// One more than the highest id.
struct ocelli_error *ocelli_vocabulary_size(const struct ocelli_vocabulary *vocabulary,
                                            size_t *size);

// Frees the vocabulary. Its samplers go on.
void ocelli_vocabulary_free(struct ocelli_vocabulary *vocabulary);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* OCELLI_H */
