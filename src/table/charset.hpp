// Converts users' text to UTF-8. An `encoding` argument is a name that iconv knows, or is empty if the user
// gave none.
#pragma once

#include <iconv.h>

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

namespace fanfold::detail {

inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
inline constexpr std::string_view replacement_character = "\uFFFD";

/// Throws `InvalidInput` unless iconv knows the name.
void check_encoding(const std::string& encoding);

/// The encoding that a byte-order mark at the start declares, or empty.
std::string_view marked_encoding(std::string_view start);

/// Decodes a stream as it arrives. A byte-order mark overrides `encoding`, and is kept as a character.
/// With neither a mark nor an encoding, the bytes pass unchanged.
class StreamDecoder {
 public:
  explicit StreamDecoder(std::string encoding) : encoding_(std::move(encoding)) {}

  /// Appends to `out`, up to the first byte that is not valid in the encoding.
  void feed(std::string_view piece, bool is_last, std::string& out);
  bool has_failed() const { return has_failed_; }
  /// The cause and the cure, once it has failed.
  std::string problem() const;

 private:
  struct Close {
    void operator()(iconv_t converter) const { ::iconv_close(converter); }
  };

  void convert(char** in, std::size_t* left, std::string& out);

  std::string encoding_;
  std::unique_ptr<std::remove_pointer_t<iconv_t>, Close> converter_;
  std::string pending_;
  bool has_started_ = false;
  bool has_failed_ = false;
};

/// The length of the well-formed UTF-8 character that starts `content`, or 0.
std::size_t utf8_length(std::string_view content);

void append_utf8(std::string& out, char32_t code);

/// A whole file as UTF-8 with LF line ends and no byte-order mark. With no mark and no encoding, the file
/// must be UTF-8. Throws `InvalidInput` with the line of a NUL or of an invalid byte.
std::string decode_text_file(std::string content, const std::string& name, const std::string& encoding = {});

}  // namespace fanfold::detail
