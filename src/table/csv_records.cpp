#include "table/csv_records.hpp"

#include "table/scan.hpp"
#include "table/task_table.hpp"

namespace fanfold::detail {

std::string Field::value() const {
  if (!quoted) return std::string(raw);
  std::string result;
  for (std::size_t at = 0; at < raw.size(); at += raw[at] == '"' ? 2 : 1) result += raw[at];
  return result;
}

std::size_t CsvRecord::filled_count() const {
  return static_cast<std::size_t>(
      std::count_if(fields.begin(), fields.end(), [](const Field& field) { return !field.raw.empty(); }));
}

std::size_t CsvRecord::extent() const {
  std::size_t count = fields.size();
  while (count > 0 && fields[count - 1].raw.empty()) --count;
  return count;
}

bool RecordReader::read(CsvRecord& record) {
  record.after_gap = false;
  while (!rest_.empty()) {
    read_fields(record);
    // A lone "" is how a file of one column holds an empty value.
    const bool is_empty_value = record.fields.size() == 1 && record.fields[0].quoted;
    if (record.extent() > 0 || is_empty_value || !record.fault.empty()) return true;
    record.after_gap = true;
  }
  return false;
}

void RecordReader::read_fields(CsvRecord& record) {
  record.fields.clear();
  record.line = line_;
  record.fault = {};
  do {
    const std::string_view content = take_unquoted();
    if (content.starts_with('"')) {
      rest_ = std::string_view(content.data() + 1, rest_.data() + rest_.size());
      record.fields.push_back(take_quoted(record));
    } else {
      record.fields.push_back({content});
    }
    if (record.fields.size() > max_task_columns) {
      record.fields.pop_back();
      record.fault = too_many_columns;
    }
  } while (consume(rest_, std::string_view(&separator_, 1)));
  if (consume(rest_, "\n")) ++line_;
}

std::string_view RecordReader::take_unquoted() {
  std::size_t end = 0;
  while (end < rest_.size() && rest_[end] != separator_ && rest_[end] != '\n') ++end;
  const std::string_view content = rest_.substr(0, end);
  rest_.remove_prefix(end);
  return trimmed(content);
}

Field RecordReader::take_quoted(CsvRecord& record) {
  std::size_t end = rest_.find('"');
  while (end != std::string_view::npos && rest_.substr(end + 1, 1) == "\"") end = rest_.find('"', end + 2);
  if (end == std::string_view::npos) {
    record.fault = "a quote opens here and never closes; close it, and write a quote inside a value twice";
    return {take_unquoted()};
  }
  const std::string_view content = rest_.substr(0, end);
  rest_.remove_prefix(end + 1);
  line_ += line_at(content, content.size()) - 1;
  if (!take_unquoted().empty()) {
    record.fault = "text follows a closing quote; quote the whole value, and write a quote inside it twice";
  }
  return {content, true};
}

}  // namespace fanfold::detail
