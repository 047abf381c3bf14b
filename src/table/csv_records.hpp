// Splits CSV text into records and fields, following RFC 4180's quoting.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace fanfold::detail {

struct Field {
  /// Without padding and enclosing quotes. Quotes inside are still doubled.
  std::string_view raw;
  bool quoted = false;

  std::string value() const;
};

/// A row of a CSV file. It refers to the file's text.
struct CsvRecord {
  std::vector<Field> fields;
  std::size_t line = 0;
  /// Whether an empty row precedes this record.
  bool after_gap = false;
  /// What is wrong with the record's quotes or width, if anything. This is not yet an error, since the record
  /// may be a title that is skipped.
  std::string_view fault;

  std::size_t filled_count() const;
  /// The count of fields up to the last one that is filled.
  std::size_t extent() const;
  bool starts_with_hash() const { return !fields[0].quoted && fields[0].raw.starts_with('#'); }
};

/// Cuts text with LF line ends into records, and passes over blank rows and rows of bare separators.
class RecordReader {
 public:
  RecordReader(std::string_view content, char separator) : rest_(content), separator_(separator) {}

  /// Reuses the memory of `record`. False at the end.
  bool read(CsvRecord& record);

 private:
  void read_fields(CsvRecord& record);
  std::string_view take_unquoted();
  Field take_quoted(CsvRecord& record);

  std::string_view rest_;
  char separator_;
  std::size_t line_ = 1;
};

}  // namespace fanfold::detail
