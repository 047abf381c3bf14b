// Recognises and converts numbers such as "1,5", which spreadsheets write in many countries.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fanfold::detail {

/// "1234.5" for "1234,5", "1.234,5" or "1 234,5" with a no-break space. "1234" for "1 234" with such a
/// space. None for any other text.
std::optional<std::string> with_decimal_point(std::string_view value);

/// Examines all values of a file, and then decides in which columns a comma is a decimal mark.
class DecimalCommaDetector {
 public:
  explicit DecimalCommaDetector(std::size_t width) : columns_(width) {}

  void add(std::size_t column, std::string_view value, std::size_t line);

  /// A flag per column. Throws `InvalidInput` where the commas could mean something else.
  std::vector<bool> columns_to_convert(const std::string& name, char separator) const;

 private:
  struct Example {
    std::string_view value;
    std::size_t line = 0;
  };
  struct Column {
    Example decimal_comma;
    /// Whether some value, such as "0,5" or "1,25", shows that the commas do not group thousands.
    bool excludes_thousands = false;
    /// Whether some value, such as "1,2,3", shows that the column's commas are text.
    bool has_other_comma = false;
  };

  std::vector<Column> columns_;
  Example decimal_point_;
};

}  // namespace fanfold::detail
