// The values that a document shows. Include ocelli.hpp, not this.
// SPDX-License-Identifier: Apache-2.0

#ifndef OCELLI_EXTRACTION_HPP
#define OCELLI_EXTRACTION_HPP

#include "typed.hpp"

namespace ocelli {

// What Model::extract read. It is immutable. Pointers are JSON Pointers, such as "/items/0/price".
class Extraction : public detail::Handle<ocelli_extraction> {
  public:
    using Handle::Handle;
    // The value at `pointer` as any type that schema_for takes. Null and absent values are an empty
    // std::optional or std::vector; for other types they throw, as does a value of another kind.
    template <class T> T get(const std::string &pointer = "") const {
        return detail::read<T>(native_handle(), pointer);
    }
    // Where there is nothing, its kind is `absent`.
    Field field(std::string_view pointer) const {
        Field found =
            copy(ask<ocelli_field>(ocelli_extraction_find, pointer.data(), pointer.size()));
        found.pointer = pointer;
        return found;
    }
    // Each value that was read or found absent, in the schema's order.
    std::vector<Field> fields() const {
        std::vector<Field> all(ask<size_t>(ocelli_extraction_field_count));
        for (std::size_t index = 0; index < all.size(); index++)
            all[index] = copy(ask<ocelli_field>(ocelli_extraction_field, index));
        return all;
    }
    // The value alone, which is valid under the schema; and all of this as one object.
    std::string value_json() const {
        return detail::text(ocelli_extraction_value, native_handle());
    }
    std::string json() const { return detail::text(ocelli_extraction_json, native_handle()); }
    std::vector<Warning> warnings() const {
        return detail::warnings(ocelli_extraction_warning_count, ocelli_extraction_warning,
                                native_handle());
    }
    Usage usage() const { return detail::copy(ask<ocelli_usage>(ocelli_extraction_usage)); }
    Timings timings() const { return detail::copy(ask<ocelli_timings>(ocelli_extraction_timings)); }

  private:
    Field copy(const ocelli_field &lent) const {
        Field own{{}, Kind{lent.kind}, lent.length, lent.confidence, {}, {}};
        if (lent.pointer) own.pointer.assign(lent.pointer, lent.pointer_length);
        if (lent.printed) own.printed.emplace(lent.printed, lent.printed_length);
        for (std::size_t index = 0; index < lent.choice_count; index++) {
            const auto choice = ask<ocelli_choice>(ocelli_extraction_choice, lent.pointer,
                                                   lent.pointer_length, index);
            own.probabilities.emplace_back(std::string(choice.name, choice.name_length),
                                           choice.probability);
        }
        return own;
    }
};

// An extraction with its whole value as a T.
template <class T> struct Extracted : Extraction {
    explicit Extracted(Extraction read) : Extraction(std::move(read)), value(get<T>()) {}
    T value;
};

} // namespace ocelli

#endif // OCELLI_EXTRACTION_HPP
