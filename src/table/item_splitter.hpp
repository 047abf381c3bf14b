// Splits a byte stream into task items at newlines or NULs.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "table/charset.hpp"

namespace fanfold::detail {

/// The items do not depend on how the stream is divided between calls of `feed`.
///
/// As in GNU parallel, an empty line is an item, blanks are kept, the last delimiter is optional, and bytes
/// pass unchanged, since a file's name need not be text. Lines may also end in CRLF, and are decoded if an
/// encoding or a byte-order mark is given. NUL-delimited items are decoded only if an encoding is given.
class ItemSplitter {
 public:
  enum class Delimiter : char { newline = '\n', nul = '\0' };

  /// `name` identifies the stream in messages: a path, or "standard input".
  explicit ItemSplitter(std::string name, Delimiter delimiter = Delimiter::newline,
                        const std::string& encoding = {});

  void feed(std::string_view piece);
  /// The stream has ended, so what follows the last delimiter is an item too.
  void finish();

  /// The next whole item, valid until the next `feed` or `finish`; none if more input is needed or all is
  /// read. Throws `InvalidInput` as "NAME:LINE: cause; what to do" on a line that cannot be an argument.
  std::optional<std::string_view> next();

 private:
  std::string_view checked_line(std::string_view line) const;

  std::string name_;
  Delimiter delimiter_;
  std::optional<StreamDecoder> decoder_;
  std::string text_;
  std::size_t item_start_ = 0;
  std::size_t searched_ = 0;
  std::size_t items_given_ = 0;
  bool finished_ = false;
};

}  // namespace fanfold::detail
