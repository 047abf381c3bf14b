// Parses one number, independently of the locale.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace fanfold::detail {

/// None unless the whole word is a decimal integer that fits.
std::optional<std::int64_t> parse_integer(std::string_view word);

/// None unless the whole word is a number as C, Python or Fortran print one. No locale changes the result.
std::optional<double> parse_float(std::string_view word);

inline bool is_number(std::string_view word) { return parse_float(word).has_value(); }

}  // namespace fanfold::detail
