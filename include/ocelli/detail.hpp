// Handles, calls and option values, over ocelli.h. Include ocelli.hpp, not this.
// SPDX-License-Identifier: Apache-2.0

#ifndef OCELLI_DETAIL_HPP
#define OCELLI_DETAIL_HPP

#include <filesystem>
#include <iterator>
#include <memory>
#include <string_view>
#include <type_traits>

#include "../ocelli.h"
#include "types.hpp"

namespace ocelli {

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

template <class Count, class Call, class T>
std::vector<Warning> warnings(Count count, Call call, T *handle) {
    std::vector<Warning> all(detail::get<std::size_t>(count, handle));
    for (std::size_t index = 0; index < all.size(); index++) {
        const auto lent = detail::get<ocelli_warning>(call, handle, index);
        all[index] = {lent.code, lent.message, std::nullopt};
        if (lent.path) all[index].path.emplace(lent.path, lent.path_length);
    }
    return all;
}

inline Usage copy(const ocelli_usage &counts) {
    return {counts.prompt_tokens, counts.cached_tokens, counts.completion_tokens};
}

inline Timings copy(const ocelli_timings &times) {
    using Time = decltype(Timings::load);
    return {Time(times.load_ms), Time(times.vision_ms), Time(times.prefill_ms),
            Time(times.first_token_ms), Time(times.decode_ms)};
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

} // namespace detail

} // namespace ocelli

#endif // OCELLI_DETAIL_HPP
