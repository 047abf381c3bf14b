// Detects the separator and the header row of a CSV file.
#pragma once

#include "table/csv_records.hpp"
#include "table/scan.hpp"

namespace fanfold::detail {

/// How a CSV file is laid out, as judged from its first rows.
struct CsvLayout {
  char separator = ',';
  CsvRecord header;
  /// One per field of the header; empty where a column has none.
  std::vector<std::string> names;
  /// Whether the first column has values but no name.
  bool has_row_labels = false;
};

/// `usual_separator` serves for a file of one column. Throws `InvalidInput` if there is no usable header.
CsvLayout find_layout(std::string_view content, const std::string& name, char usual_separator,
                      Names mentioned);

}  // namespace fanfold::detail
