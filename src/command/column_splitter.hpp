// Implements `--colsep`, which splits each input line into columns.
#pragma once

#include <regex.h>

#include <string>
#include <vector>

namespace fanfold::detail {

/// `--colsep`: cuts a line at a regular expression, and trims blanks from each column.
class ColumnSplitter {
 public:
  /// Takes an extended expression with Perl's \t, \n, \r, \s and \d. Throws `InvalidInput` for an escape that
  /// it would misread.
  explicit ColumnSplitter(const std::string& pattern);
  ColumnSplitter(const ColumnSplitter&) = delete;
  ColumnSplitter& operator=(const ColumnSplitter&) = delete;
  ~ColumnSplitter() { ::regfree(&separator_); }

  std::vector<std::string> split(const std::string& line) const;

 private:
  regex_t separator_{};
};

}  // namespace fanfold::detail
