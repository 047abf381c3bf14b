#include "batch/record.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "base/files.hpp"
#include "base/hash.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {
namespace {

constexpr std::string_view record_mark = "fanfold-record ";
constexpr std::string_view record_version = "1";

void append_field(std::string& out, std::string_view name, std::string_view value) {
  out.append(fmt::format("{} {}\n", name, value.size())).append(value).append("\n");
}

}  // namespace

std::string hex_hash(std::string_view content) {
  return fmt::format("{:016x}", hash_bytes(bytes_of(content)));
}

std::string Record::encode() const {
  std::string out = fmt::format("{}{}\n", record_mark, record_version);
  for (const auto& [name, value] : fields_) append_field(out, name, value);
  append_field(out, "checksum", hex_hash(out));
  return out;
}

std::optional<Record> Record::decode(std::string_view content) {
  content.remove_prefix(std::min(content.find(record_mark), content.size()));
  std::size_t at = content.find('\n');
  if (at == std::string_view::npos) return std::nullopt;
  if (const auto version = content.substr(record_mark.size(), at - record_mark.size());
      version != record_version) {
    throw InvalidInput(
        fmt::format("the job is stored in format {}, but this Fanfold knows only format {}; upgrade it",
                    excerpt(version), record_version));
  }
  Record record;
  for (++at; at < content.size();) {
    const std::size_t end = content.find('\n', at);
    const std::size_t space = content.rfind(' ', end);
    if (end == std::string_view::npos || space < at) break;
    const std::size_t size =
        parse_number<std::size_t>(content.substr(space + 1, end - space - 1)).value_or(SIZE_MAX);
    if (size >= content.size() - end - 1) break;
    const std::string_view name = content.substr(at, space - at);
    const std::string_view value = content.substr(end + 1, size);
    if (name == "checksum")
      return value == hex_hash(content.substr(0, at)) ? std::optional(record) : std::nullopt;
    record.add(std::string(name), std::string(value));
    at = end + size + 2;
  }
  return std::nullopt;
}

std::optional<Record> Record::load(const std::string& path) {
  if (::access(path.c_str(), F_OK) != 0) return std::nullopt;
  return decode(read_file(path));
}

void Record::save(const std::string& path) const {
  replace_file(path, bytes_of(encode()));
  ::chmod(path.c_str(), S_IRUSR | S_IWUSR);
}

bool Record::has(std::string_view name) const {
  return std::ranges::find(fields_, name, &Field::first) != fields_.end();
}

const std::string& Record::at(std::string_view name) const {
  const auto found = std::ranges::find(fields_, name, &Field::first);
  if (found == fields_.end())
    throw Error(fmt::format("a batch job's record lacks the field {}", excerpt(name)));
  return found->second;
}

std::vector<std::string> Record::all(std::string_view name) const {
  std::vector<std::string> values;
  for (const Field& field : fields_) {
    if (field.first == name) values.push_back(field.second);
  }
  return values;
}

void refuse_field(std::string_view name, std::string_view value) {
  throw Error(fmt::format("a batch job's record has the {} {}, which this Fanfold cannot read", name,
                          excerpt(value)));
}

}  // namespace fanfold::detail
