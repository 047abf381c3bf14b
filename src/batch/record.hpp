// The format of all that the batch layer stores or sends, and its conversion to and from structs.
// job_records.hpp has the structs.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "base/text.hpp"

namespace fanfold::detail {

/// A list of named fields, whose values are any bytes.
///
/// The encoding starts with the line `fanfold-record 1`. Each field is a line `NAME SIZE`, that many bytes
/// and a newline. The last field is `checksum`, the XXH3 of all before it, so a reader can tell a record that
/// is incomplete, as on a network file system. Readers skip names that they do not know.
class Record {
 public:
  using Field = std::pair<std::string, std::string>;

  Record() = default;
  Record(std::initializer_list<Field> fields) : fields_(fields) {}

  /// Empty unless `content` holds a complete record. Text before the record, such as a login banner, is
  /// skipped.
  static std::optional<Record> decode(std::string_view content);
  /// Empty if the file is missing or incomplete.
  static std::optional<Record> load(const std::string& path);
  std::string encode() const;
  /// Replaces the file atomically. Only this user may read it.
  void save(const std::string& path) const;

  void add(std::string name, std::string value) { fields_.emplace_back(std::move(name), std::move(value)); }

  bool has(std::string_view name) const;
  /// The first field of that name. Throws `Error` if there is none.
  const std::string& at(std::string_view name) const;
  std::vector<std::string> all(std::string_view name) const;
  const std::vector<Field>& fields() const { return fields_; }

 private:
  std::vector<Field> fields_;
};

/// The XXH3 of `content`, in 16 hexadecimal digits.
std::string hex_hash(std::string_view content);

/// The word by which a record holds an enumerator. Each such enum lists its words in `names_of`.
template <class Enum>
std::string stored_name(Enum value) {
  return names_of(value).at(static_cast<std::size_t>(value));
}

[[noreturn]] void refuse_field(std::string_view name, std::string_view value);

/// Copies the members of a struct to a record, or if `Stored` is const, from a record. The struct lists pairs
/// of a key and a member in `static void fields(auto& self, auto& io)`.
///
/// A string, a number or an enum is a field that must be there. An optional is a field that may be missing, a
/// bool is a field that is there if true, and a vector is any number of fields with the same key.
template <class Stored>
struct FieldCopier {
  void operator()(auto&&... pairs) { copy_all(true, true, pairs...); }
  /// For strings that are left out when they are empty.
  void unless_empty(auto&&... pairs) { copy_all(false, false, pairs...); }
  /// For members that are always written, but that records of earlier releases may lack.
  void may_be_missing(auto&&... pairs) { copy_all(false, true, pairs...); }

  void copy_all(bool is_required, bool writes_empty, const char* key, auto& member, auto&... rest) {
    if constexpr (std::is_const_v<Stored>) {
      if (is_required || record.has(key)) read(key, member);
    } else if (writes_empty || member != std::decay_t<decltype(member)>()) {
      write(key, member);
    }
    if constexpr (sizeof...(rest) > 0) copy_all(is_required, writes_empty, rest...);
  }

  template <class T>
  void write(const char* key, const T& member) {
    if constexpr (std::is_same_v<T, std::string>) {
      record.add(key, member);
    } else if constexpr (std::is_enum_v<T>) {
      record.add(key, stored_name(member));
    } else if constexpr (std::is_integral_v<T>) {
      if (member || !std::is_same_v<T, bool>) record.add(key, std::to_string(member));
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      for (const std::string& each : member) record.add(key, each);
    } else if (member) {
      write(key, *member);
    }
  }

  void read(const char* key, std::string& member) { member = record.at(key); }
  void read(const char* key, std::vector<std::string>& member) { member = record.all(key); }
  void read(const char* key, bool& member) { member = record.has(key); }
  template <class T>
  void read(const char* key, T& member) {
    if constexpr (std::is_enum_v<T>) {
      const auto names = names_of(member);
      const auto found = std::find(names.begin(), names.end(), record.at(key));
      if (found == names.end()) refuse_field(key, record.at(key));
      member = static_cast<T>(found - names.begin());
    } else if constexpr (std::is_integral_v<T>) {
      const std::optional<T> number = parse_number<T>(record.at(key));
      if (!number) refuse_field(key, record.at(key));
      member = *number;
    } else if (record.has(key)) {
      read(key, member.emplace());
    }
  }

  Stored& record;
};

template <class T>
Record to_record(const T& value) {
  Record record;
  FieldCopier<Record> writer{record};
  T::fields(value, writer);
  return record;
}

/// Throws `Error` if a field that must be there is missing, or a field has a value that its type lacks.
template <class T>
T from_record(const Record& record) {
  T value;
  FieldCopier<const Record> reader{record};
  T::fields(value, reader);
  return value;
}

/// Empty if the file is missing or incomplete.
template <class T>
std::optional<T> load_record(const std::string& path) {
  const std::optional<Record> record = Record::load(path);
  return record ? std::optional(from_record<T>(*record)) : std::nullopt;
}

}  // namespace fanfold::detail
