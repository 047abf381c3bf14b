#pragma once

#include <optional>
#include <string>
#include <vector>

namespace fanfold::detail {

/// Named fields of any bytes. Handles, a job's files on the cluster, requests and replies are all records.
///
/// A line `fanfold-record 1` comes first. A field is a line `NAME SIZE`, that many bytes and a newline. The
/// last is `checksum`, the XXH3 of all before it. Readers skip names that they do not know.
class Record {
 public:
  using Field = std::pair<std::string, std::string>;

  Record() = default;
  Record(std::initializer_list<Field> fields) : fields_(fields) {}

  /// Nothing unless there is a whole one. Text before it, such as a login's banner, is skipped.
  static std::optional<Record> decode(std::string_view content);
  /// Nothing for a file that is missing or not whole.
  static std::optional<Record> load(const std::string& path);
  std::string encode() const;
  /// Atomically, and for this user alone.
  void save(const std::string& path) const;

  void add(std::string name, std::string value) { fields_.emplace_back(std::move(name), std::move(value)); }
  void add_all(const std::string& name, const std::vector<std::string>& values);
  void set(const std::string& name, std::string value);
  void set(const std::string& name, std::int64_t number) { set(name, std::to_string(number)); }
  void remove(std::string_view name);

  bool has(std::string_view name) const;
  /// The first, or else empty.
  const std::string& operator[](std::string_view name) const;
  /// Zero if there is none.
  std::int64_t number(std::string_view name) const;
  std::vector<std::string> all(std::string_view name) const;
  const std::vector<Field>& fields() const { return fields_; }

 private:
  std::vector<Field> fields_;
};

}  // namespace fanfold::detail
