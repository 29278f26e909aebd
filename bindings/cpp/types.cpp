// What must and must not compile. There is nothing to run.

#include <ocelli.hpp>

#include <array>
#if __cplusplus >= 202002L
#include <ranges>
#include <span>
#endif

using namespace ocelli;

// A name that C programs use, which the header's own calls must not find.
void check(ocelli_error *error);
std::string ask(const Model &model) { return model.generate({"Hello"}).finish(); }

#define SAME(ours, theirs) static_assert(static_cast<std::uint32_t>(ours) == OCELLI_##theirs)
SAME(Code::invalid_argument, ERROR_INVALID_ARGUMENT);
SAME(Code::invalid_image, ERROR_INVALID_IMAGE);
SAME(Code::invalid_constraint, ERROR_INVALID_CONSTRAINT);
SAME(Code::context_overflow, ERROR_CONTEXT_OVERFLOW);
SAME(Code::limit_exceeded, ERROR_LIMIT_EXCEEDED);
SAME(Code::model_not_found, ERROR_MODEL_NOT_FOUND);
SAME(Code::unsupported_model, ERROR_UNSUPPORTED_MODEL);
SAME(Code::invalid_model, ERROR_INVALID_MODEL);
SAME(Code::download, ERROR_DOWNLOAD);
SAME(Code::engine_not_found, ERROR_ENGINE_NOT_FOUND);
SAME(Code::device_unavailable, ERROR_DEVICE_UNAVAILABLE);
SAME(Code::engine, ERROR_ENGINE);
SAME(Code::io, ERROR_IO);
SAME(Code::busy, ERROR_BUSY);
SAME(Code::internal, ERROR_INTERNAL);
SAME(Code::cancelled, ERROR_CANCELLED);
SAME(Code::deadline_exceeded, ERROR_DEADLINE_EXCEEDED);
SAME(Code::forked, ERROR_FORKED);
SAME(Code::invalid_answer, ERROR_INVALID_ANSWER);
SAME(PixelFormat::rgb, PIXELS_RGB);
SAME(PixelFormat::bgr, PIXELS_BGR);
SAME(PixelFormat::rgba, PIXELS_RGBA);
SAME(PixelFormat::bgra, PIXELS_BGRA);
SAME(PixelFormat::rgbx, PIXELS_RGBX);
SAME(PixelFormat::bgrx, PIXELS_BGRX);
SAME(PixelFormat::grey, PIXELS_GREY);
SAME(PixelFormat::nv12, PIXELS_NV12);
SAME(PixelFormat::yuyv, PIXELS_YUYV);
SAME(PixelFormat::i420, PIXELS_I420);
SAME(PixelFormat::nv21, PIXELS_NV21);
SAME(YuvMatrix::bt601, MATRIX_BT601);
SAME(YuvMatrix::bt709, MATRIX_BT709);
SAME(YuvRange::limited, RANGE_LIMITED);
SAME(YuvRange::full, RANGE_FULL);
SAME(Role::system, ROLE_SYSTEM);
SAME(Role::user, ROLE_USER);
SAME(Role::assistant, ROLE_ASSISTANT);
SAME(Role::tool, ROLE_TOOL);
SAME(FinishReason::none, FINISH_NONE);
SAME(FinishReason::stop, FINISH_STOP);
SAME(FinishReason::length, FINISH_LENGTH);
SAME(FinishReason::cancelled, FINISH_CANCELLED);
SAME(OutputState::partial, OUTPUT_PARTIAL);
SAME(OutputState::valid, OUTPUT_VALID);
SAME(OutputState::complete, OUTPUT_COMPLETE);
SAME(LogLevel::error, LOG_ERROR);
SAME(LogLevel::warning, LOG_WARNING);
SAME(LogLevel::info, LOG_INFO);
SAME(LogLevel::debug, LOG_DEBUG);
SAME(Task::download, TASK_DOWNLOAD);
SAME(Task::prepare, TASK_PREPARE);

template <class... T>
constexpr bool only_move =
    ((std::is_nothrow_move_constructible_v<T> && std::is_nothrow_move_assignable_v<T> &&
      !std::is_copy_constructible_v<T>) &&
     ...);
static_assert(only_move<Cancel, Options, Image, Messages, Generation, Model, Session, Batch,
                        Vocabulary, Sampler>);
static_assert(std::is_nothrow_copy_constructible_v<Error>);
static_assert(!std::is_convertible_v<const char *, Model>, "a load is never implicit");

template <template <class> class Use, class T, class = void> constexpr bool compiles = false;
template <template <class> class Use, class T>
constexpr bool compiles<Use, T, std::void_t<Use<T>>> = true;

template <class T> using set = decltype(std::declval<Options &>().set("", std::declval<T>()));
static_assert(compiles<set, bool> && compiles<set, std::size_t> && compiles<set, float>);
static_assert(compiles<set, char *> && compiles<set, std::string> && compiles<set, Json>);
static_assert(!compiles<set, char> && !compiles<set, int *> && !compiles<set, std::nullptr_t>);
static_assert(!compiles<set, Role> && !compiles<set, ocelli_role>);

template <class T> using say = decltype(Messages{std::declval<T>()});
static_assert(compiles<say, std::string> && compiles<say, Image> && compiles<say, Role>);
static_assert(!compiles<say, int> && !compiles<say, std::nullptr_t>);
static_assert(!compiles<say, std::filesystem::path>, "a picture's name is no text");

template <class T> using text = decltype(std::declval<T>().text());
static_assert(compiles<text, Generation &> && !compiles<text, Generation>);

template <class T> using sample = decltype(std::declval<Sampler &>().sample(std::declval<T>()));
static_assert(compiles<sample, const std::array<float, 4> &> && !compiles<sample, float *>);
static_assert(!compiles<sample, std::vector<double>>);

#if __cplusplus >= 202002L
static_assert(std::ranges::input_range<Generation> && std::ranges::input_range<Batch>);
static_assert(compiles<sample, std::span<const float>>);
#endif
