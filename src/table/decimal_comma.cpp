#include "table/decimal_comma.hpp"

#include "base/text.hpp"
#include "table/number_text.hpp"
#include "table/scan.hpp"

namespace fanfold::detail {
namespace {

std::string_view take_digits(std::string_view& rest) {
  const std::string_view digits(rest.begin(), std::find_if_not(rest.begin(), rest.end(), is_digit));
  rest.remove_prefix(digits.size());
  return digits;
}

bool may_group_thousands(std::string_view value) {
  if (!consume(value, "-")) consume(value, "+");
  const std::string_view leading = take_digits(value);
  return leading.size() <= 3 && !leading.starts_with('0') && consume(value, ",") && value.size() == 3 &&
         is_digits(value);
}

}  // namespace

std::optional<std::string> with_decimal_point(std::string_view value) {
  std::string_view rest = value;
  std::string result = consume(rest, "-") || consume(rest, "+") ? std::string(1, value[0]) : std::string();
  const std::string_view leading = take_digits(rest);
  if (leading.empty()) return std::nullopt;
  result += leading;
  while (consume(rest, ".") || consume(rest, "\u00A0") || consume(rest, "\u202F")) {
    const std::string_view thousands = take_digits(rest);
    if (leading.size() > 3 || leading[0] == '0' || thousands.size() != 3) return std::nullopt;
    result += thousands;
  }
  if (rest.empty() && result != value && value.find('.') == npos) return result;
  if (!consume(rest, ",") || rest.empty() || !is_digit(rest[0])) return std::nullopt;
  result.append(".").append(rest);
  return is_number(result) ? std::optional(std::move(result)) : std::nullopt;
}

void DecimalCommaDetector::add(std::size_t column, std::string_view value, std::size_t line) {
  if (value.find(',') != std::string_view::npos) {
    Column& seen = columns_[column];
    if (!with_decimal_point(value)) {
      seen.has_other_comma = seen.has_other_comma || std::count(value.begin(), value.end(), ',') > 1;
    } else {
      if (seen.decimal_comma.line == 0) seen.decimal_comma = {value, line};
      seen.excludes_thousands = seen.excludes_thousands || !may_group_thousands(value);
    }
  } else if (decimal_point_.line == 0 && value.find('.') != std::string_view::npos && is_number(value)) {
    decimal_point_ = {value, line};
  }
}

std::vector<bool> DecimalCommaDetector::columns_to_convert(const std::string& name, char separator) const {
  const bool has_decimal_commas = std::ranges::any_of(
      columns_, [](const Column& column) { return column.excludes_thousands && !column.has_other_comma; });
  std::vector<bool> converts;
  for (const Column& column : columns_) {
    const Example& comma = column.decimal_comma;
    converts.push_back(comma.line != 0 && !column.has_other_comma);
    if (!converts.back()) continue;
    if (separator != ';') {
      refuse(name, comma.line,
             fmt::format(
                 "{} could be a list or a number with a comma; put text in double quotes, and write numbers "
                 "as 1234.5 or separate the columns with semicolons",
                 excerpt(comma.value)));
    }
    if (!has_decimal_commas) {
      const std::size_t at = comma.value.find(',');
      refuse(
          name, comma.line,
          fmt::format("{0} could be {1}{2} or {1}.{2}; write the numbers of this column in one of those ways",
                      excerpt(comma.value), comma.value.substr(0, at), comma.value.substr(at + 1)));
    }
    if (decimal_point_.line != 0) {
      refuse(name, decimal_point_.line,
             fmt::format("{} has a point, but {} on line {} has a decimal comma; use one decimal mark and no "
                         "thousands marks, and put text in double quotes",
                         excerpt(decimal_point_.value), excerpt(comma.value), comma.line));
    }
  }
  return converts;
}

}  // namespace fanfold::detail
