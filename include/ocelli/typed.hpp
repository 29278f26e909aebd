// From a type of yours to its JSON Schema, and from a value back. Include ocelli.hpp, not this.
// SPDX-License-Identifier: Apache-2.0
//
// An enum or a struct is made known by a function `describe(ocelli::Type<T>)` in its own namespace.
// That returns Choices<T> for an enum, and a std::tuple of Member for a struct.

#ifndef OCELLI_TYPED_HPP
#define OCELLI_TYPED_HPP

#include <charconv>
#include <limits>
#include <tuple>

#include "detail.hpp"

namespace ocelli {

template <class T> struct Type {};

// Each value of an enum, under the name by which the model knows it.
template <class Enum> using Choices = std::vector<std::pair<std::string, Enum>>;

// `keywords` is a JSON object that adds to the member's schema, such as a description or a format.
template <class Struct, class T> struct Member {
    Member(std::string called, T Struct::*at, std::string more = {})
        : name(std::move(called)), place(at), keywords(std::move(more)) {}
    std::string name;
    T Struct::*place;
    std::string keywords;
};

namespace detail {

template <class T> inline constexpr bool is_optional = false;
template <class T> inline constexpr bool is_optional<std::optional<T>> = true;
template <class T> inline constexpr bool is_vector = false;
template <class T> inline constexpr bool is_vector<std::vector<T>> = true;

template <class T, class Visit> void each_member(Visit visit) {
    std::apply([&](const auto &...member) { (visit(member), ...); }, describe(Type<T>{}));
}

inline void append(std::string &list, const std::string &item) {
    list += (list.empty() ? "" : ",") + item;
}

inline std::string with_keywords(const std::string &schema, const std::string &keywords) {
    if (keywords.empty()) return schema;
    const auto end = keywords.rfind('}');
    if (end == std::string::npos)
        throw Error(Code::invalid_constraint,
                    "a member's keywords are no JSON object: " + keywords);
    const char *comma = keywords.find(':') == std::string::npos ? "" : ",";
    return keywords.substr(0, end) + comma + R"("allOf":[)" + schema + "]}";
}

template <class T> std::string schema(int depth) {
    constexpr int deepest = 32;
    if (depth > deepest)
        throw Error(Code::invalid_constraint, "the type holds itself; give a json_schema instead");
    if constexpr (is_optional<T>) {
        return R"({"anyOf":[)" + detail::schema<typename T::value_type>(depth + 1) +
               R"(,{"type":"null"}]})";
    } else if constexpr (is_vector<T>) {
        return R"({"type":"array","items":)" + detail::schema<typename T::value_type>(depth + 1) +
               '}';
    } else if constexpr (std::is_same_v<T, bool>) {
        return R"({"type":"boolean"})";
    } else if constexpr (is_integer<T>) {
        return R"({"type":"integer","minimum":)" + std::to_string(std::numeric_limits<T>::min()) +
               R"(,"maximum":)" + std::to_string(std::numeric_limits<T>::max()) + '}';
    } else if constexpr (std::is_floating_point_v<T>) {
        return R"({"type":"number"})";
    } else if constexpr (std::is_same_v<T, std::string>) {
        return R"({"type":"string"})";
    } else if constexpr (std::is_enum_v<T>) {
        std::string names;
        for (const auto &choice : describe(Type<T>{})) append(names, Value::quoted(choice.first));
        return R"({"enum":[)" + names + "]}";
    } else {
        std::string properties, names;
        detail::each_member<T>([&](const auto &member) {
            using Own = std::decay_t<decltype(std::declval<T &>().*member.place)>;
            const auto name = Value::quoted(member.name);
            append(properties,
                   name + ':' + with_keywords(detail::schema<Own>(depth + 1), member.keywords));
            append(names, name);
        });
        return R"({"type":"object","properties":{)" + properties + R"(},"required":[)" + names +
               R"(],"additionalProperties":false})";
    }
}

inline std::string below(std::string pointer, std::string_view name) {
    pointer += '/';
    for (const char letter : name)
        pointer += letter == '~' ? "~0" : letter == '/' ? "~1" : std::string(1, letter);
    return pointer;
}

template <class T> std::optional<T> whole_number(const ocelli_field &field) {
    // The text may have a fraction of zeros, and `integer` cannot hold every unsigned number.
    const auto digits = field.is_integer ? std::to_string(field.integer)
                                         : std::string(field.text, field.text_length);
    const char *last = digits.data() + digits.size();
    T number{};
    const auto [end, fault] = std::from_chars(digits.data(), last, number);
    return fault == std::errc{} && end == last ? std::make_optional(number) : std::nullopt;
}

template <class T> T read(const ocelli_extraction *from, const std::string &pointer) {
    const auto field =
        detail::get<ocelli_field>(ocelli_extraction_find, from, pointer.data(), pointer.size());
    const Kind kind{field.kind};
    const bool is_missing = kind == Kind::absent || kind == Kind::null;
    if constexpr (is_optional<T>) {
        return is_missing ? T{} : T{detail::read<typename T::value_type>(from, pointer)};
    } else if constexpr (is_vector<T>) {
        if (is_missing || kind == Kind::array) {
            T items;
            items.reserve(field.length);
            for (std::size_t index = 0; index < field.length; index++)
                items.push_back(detail::read<typename T::value_type>(
                    from, below(pointer, std::to_string(index))));
            return items;
        }
    } else if constexpr (std::is_same_v<T, bool>) {
        if (kind == Kind::boolean) return field.boolean != 0;
    } else if constexpr (is_integer<T>) {
        if (const auto number =
                kind == Kind::number ? detail::whole_number<T>(field) : std::nullopt)
            return *number;
    } else if constexpr (std::is_floating_point_v<T>) {
        if (kind == Kind::number) return static_cast<T>(field.number);
    } else if constexpr (std::is_same_v<T, std::string>) {
        if (field.text) return {field.text, field.text_length};
    } else if constexpr (std::is_enum_v<T>) {
        for (const auto &[name, value] : describe(Type<T>{}))
            if (field.text && name == std::string_view(field.text, field.text_length)) return value;
    } else if (kind == Kind::object) {
        T whole{};
        detail::each_member<T>([&](const auto &member) {
            auto &own = whole.*member.place;
            own = detail::read<std::decay_t<decltype(own)>>(from, below(pointer, member.name));
        });
        return whole;
    }
    throw Error(Code::invalid_argument,
                "the value at " + Value::quoted(pointer) +
                    (is_missing ? " is null or absent; read it as a std::optional"
                                : " does not fit the type that it is read as"));
}

} // namespace detail

// The JSON Schema of a bool, a number, a std::string, an enum or a struct that has a describe(), or
// a std::optional or std::vector of one. What is optional may be null.
template <class T> std::string schema_for() { return detail::schema<T>(0); }

} // namespace ocelli

#endif // OCELLI_TYPED_HPP
