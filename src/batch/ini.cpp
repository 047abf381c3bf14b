#include "batch/ini.hpp"

#include <algorithm>
#include <sstream>

#include "base/text.hpp"
#include "fanfold/error.hpp"
#include "table/charset.hpp"

namespace fanfold::detail {
namespace {

constexpr int deepest_interpolation = 10;
constexpr std::size_t longest_value = 1U << 20U;

std::string stripped(std::string_view content) {
  constexpr std::string_view blanks = " \t\n";
  content.remove_prefix(std::min(content.find_first_not_of(blanks), content.size()));
  return std::string(content.substr(0, content.find_last_not_of(blanks) + 1));
}

const IniEntry* entry_in(const std::vector<IniEntry>& entries, std::string_view section,
                         std::string_view key) {
  const auto found = std::ranges::find_if(
      entries, [&](const IniEntry& each) { return each.section == section && each.key == key; });
  return found == entries.end() ? nullptr : &*found;
}

std::string interpolated(const IniEntry& entry, const std::vector<IniEntry>& entries, const std::string& file,
                         int depth) {
  std::string value;
  for (std::string_view rest = entry.value; !rest.empty();) {
    const std::size_t end = rest.starts_with("%(") ? rest.find(")s") : std::string_view::npos;
    if (end == std::string_view::npos) {
      value += rest.front();
      rest.remove_prefix(rest.starts_with("%%") ? 2 : 1);
      continue;
    }
    const IniEntry* other = end > 2 ? entry_in(entries, entry.section, rest.substr(2, end - 2)) : nullptr;
    if (other == nullptr)
      refuse_entry(file, entry, text("{} names no key of [{}]", rest.substr(0, end + 2), entry.section));
    if (depth == deepest_interpolation || value.size() > longest_value)
      refuse_entry(file, entry, "it refers to itself, or grows too long");
    value += interpolated(*other, entries, file, depth + 1);
    rest.remove_prefix(end + 2);
  }
  return value;
}

IniEntry parse_ini_line(const std::string& line, IniEntry entry, const std::string& file) {
  if (line.starts_with('[') && line.find(']') != std::string::npos) {
    entry.section = line.substr(1, line.rfind(']') - 1);
    return entry;
  }
  const std::size_t separator = line.find_first_of("=:");
  if (separator == 0 || separator == std::string::npos)
    refuse_entry(file, entry, text("{} is not `key = value`", excerpt(line)));
  entry.key = stripped(line.substr(0, separator));
  entry.value = stripped(line.substr(separator + 1));
  if (entry.section.empty()) refuse_entry(file, entry, "it comes before any section, such as [Attributes]");
  return entry;
}

}  // namespace

void refuse_entry(const std::string& file, const IniEntry& entry, std::string_view cause) {
  throw InvalidInput(text("{}:{}: {}{}", file, entry.line, entry.key.empty() ? "" : entry.key + ": ", cause));
}

std::vector<IniEntry> parse_ini(std::string content, const std::string& name) {
  std::vector<IniEntry> entries;
  std::istringstream lines(decode_text_file(std::move(content), name));
  std::size_t number = 0;
  std::size_t key_indent = 0;
  for (std::string whole; ++number, std::getline(lines, whole);) {
    const std::string line = stripped(whole);
    const std::size_t indent = whole.find_first_not_of(" \t");
    if (line.starts_with('#') || line.starts_with(';')) continue;
    const bool continues = !entries.empty() && !entries.back().key.empty() && indent > key_indent;
    if (continues) entries.back().value += "\n" + line;
    if (continues || line.empty()) continue;
    const IniEntry entry = parse_ini_line(
        line, {.section = entries.empty() ? "" : entries.back().section, .line = number}, name);
    if (const IniEntry* earlier = entry_in(entries, entry.section, entry.key))
      refuse_entry(name, entry, text("it was given on line {} already", earlier->line));
    entries.push_back(entry);
    key_indent = indent;
  }
  for (IniEntry& entry : entries) entry.value = stripped(entry.value);
  std::vector<IniEntry> filled = entries;
  for (IniEntry& entry : filled) entry.value = interpolated(entry, entries, name, 0);
  return filled;
}

}  // namespace fanfold::detail
