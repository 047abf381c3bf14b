#include "table/number_text.hpp"

#include <charconv>
#include <clocale>
#include <cstdlib>
#include <string>

#include "base/text.hpp"

namespace fanfold::detail {
namespace {

std::string_view without_plus(std::string_view word) {
  if (word.size() > 1 && word[0] == '+' && word[1] != '-') word.remove_prefix(1);
  return word;
}

/// Infinity or zero, where `from_chars` only says that the number is out of range.
double saturated(std::string_view word) {
  static auto* const plain_locale = ::newlocale(LC_ALL_MASK, "C", nullptr);
  return ::strtod_l(std::string(word).c_str(), nullptr, plain_locale);
}

/// Sets `length` to that of the number which starts `word`.
double leading_float(std::string_view word, std::size_t& length) {
  double number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  length = static_cast<std::size_t>(end - word.data());
  return error == std::errc::result_out_of_range ? saturated(word.substr(0, length)) : number;
}

/// Fortran writes D or Q for E, and no letter at all before an exponent of three digits.
std::optional<double> parse_fortran(std::string_view mantissa, std::string_view exponent) {
  if (std::string_view("dDqQ").find(exponent[0]) != std::string_view::npos) {
    exponent.remove_prefix(1);
  } else if (exponent.size() != 4 || mantissa.find('.') == std::string_view::npos) {
    return std::nullopt;
  }
  const std::string word = std::string(mantissa).append("e").append(exponent);
  std::size_t length = 0;
  const double number = leading_float(word, length);
  return length == word.size() ? std::optional(number) : std::nullopt;
}

}  // namespace

std::optional<std::int64_t> parse_integer(std::string_view word) {
  return parse_number<std::int64_t>(without_plus(word));
}

std::optional<double> parse_float(std::string_view word) {
  word = without_plus(word);
  std::size_t length = 0;
  const double number = leading_float(word, length);
  if (length == 0) return std::nullopt;
  return length == word.size() ? number : parse_fortran(word.substr(0, length), word.substr(length));
}

}  // namespace fanfold::detail
