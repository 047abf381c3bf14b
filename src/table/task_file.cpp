#include "table/task_file.hpp"

#include <sys/stat.h>

#include <array>

#include "base/files.hpp"
#include "base/text.hpp"
#include "fanfold/error.hpp"
#include "table/charset.hpp"
#include "table/task_formats.hpp"

namespace fanfold::detail {
namespace {

struct ForeignFormat {
  std::string_view signature;
  std::string_view problem;
};

constexpr std::array<ForeignFormat, 9> foreign_formats = {{
    {"PK\x03\x04", "this is a workbook (.xlsx, .ods) or a ZIP archive; save the sheet as CSV"},
    {"\xD0\xCF\x11\xE0", "this is an Excel workbook (.xls); save the sheet as CSV"},
    {"\x1F\x8B", "this file is compressed; unpack it, as in --tasks <(zcat FILE)"},
    {"\x28\xB5\x2F\xFD", "this file is compressed; unpack it, as in --tasks <(zstdcat FILE)"},
    {"PAR1\x15", "this is a Parquet file; export it as CSV or JSON Lines"},
    {"\x93NUMPY", "this is a NumPy array; save it as CSV with a header"},
    {"{\\rtf", "this is rich text; save it as plain text"},
    {"<?xml", "this is XML; export the table as CSV or JSON"},
    {"<!DOCTYPE", "this is a web page; download the table itself as CSV or JSON"},
}};

std::string extension_of(std::string_view name) {
  const std::size_t dot = name.find_last_of("./");
  return dot == std::string_view::npos || name[dot] == '/' ? std::string() : loose_name(name.substr(dot + 1));
}

/// Blanks the Markdown fence around a pasted table, and keeps the numbers of the lines.
void remove_code_fence(std::string& content) {
  if (!content.starts_with("```")) return;
  const std::size_t closing = content.rfind("\n```");
  if (closing == std::string_view::npos ||
      content.find_first_not_of("` \n", closing) != std::string_view::npos)
    return;
  content.resize(closing + 1);
  content.erase(0, content.find('\n'));
}

TaskTable parse_by_format(std::string_view content, const std::string& name, Names mentioned) {
  const std::size_t start = content.find_first_not_of(" \t\n");
  if (start == std::string_view::npos) refuse(name, 1, "the file is empty; check the step that wrote it");
  const std::string extension = extension_of(name);
  if (extension == "yaml" || extension == "yml" || extension == "toml") {
    refuse(name, 1, "tasks are read from CSV, TSV, JSON or JSON Lines; convert the file to one of these");
  }
  if (extension == "jsonl" || extension == "ndjson") return parse_json_tasks(content, name, true);
  if (extension == "tsv" || extension == "tab") return parse_csv_tasks(content, name, '\t', mentioned);
  const bool starts_as_json = content[start] == '[' || content[start] == '{';
  if (extension == "json" || (extension != "csv" && starts_as_json))
    return parse_json_tasks(content, name, false);
  return parse_csv_tasks(content, name, ',', mentioned);
}

/// Without this, `{omega}` would stay as typed above a column "Omega", and every task would get that text.
void adopt_spellings(TaskTable& table, const std::string& name, Names mentioned) {
  const auto holds = [](Names names, const std::string& word) {
    return std::find(names.begin(), names.end(), word) != names.end();
  };
  for (const std::string& word : mentioned) {
    const std::string loose = loose_name(word);
    if (loose.empty() || is_digits(loose) || holds(table.columns(), word)) continue;
    std::vector<std::size_t> matches;
    for (std::size_t column = 0; column < table.columns().size(); ++column) {
      const std::string& spelling = table.columns()[column];
      if (loose_name(spelling) == loose && !holds(mentioned, spelling)) matches.push_back(column);
    }
    if (matches.size() > 1) {
      throw InvalidInput(fmt::format("{}: {{{}}} could be the column {} or {}; spell it as the file does",
                                     name, word, excerpt(table.columns()[matches[0]]),
                                     excerpt(table.columns()[matches[1]])));
    }
    if (!matches.empty()) table.rename(matches[0], word);
  }
}

void check_size(std::size_t size, const std::string& name) {
  if (size <= max_task_file_size) return;
  throw InvalidInput(fmt::format(
      "{}: the file is larger than 1 GiB; split it, or stream it with -a FILE and --colsep", name));
}

std::string read_task_text(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) == 0) check_size(static_cast<std::size_t>(status.st_size), path);
  try {
    return read_file(path, max_task_file_size);
  } catch (const Error& error) {
    throw InvalidInput(error.what());
  }
}

}  // namespace

TaskTable read_task_file(const std::string& path, std::span<const std::string> mentioned,
                         const std::string& encoding) {
  return parse_task_file(read_task_text(path), path, mentioned, encoding);
}

TaskTable parse_task_file(std::string content, const std::string& name,
                          std::span<const std::string> mentioned, const std::string& encoding) {
  check_size(content.size(), name);
  for (const ForeignFormat& format : foreign_formats) {
    if (content.starts_with(format.signature)) refuse(name, 1, format.problem);
  }
  content = decode_text_file(std::move(content), name, encoding);
  check_size(content.size(), name);
  remove_code_fence(content);
  TaskTable table = parse_by_format(content, name, mentioned);
  adopt_spellings(table, name, mentioned);
  return table;
}

}  // namespace fanfold::detail
