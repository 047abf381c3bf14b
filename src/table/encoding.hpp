#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace fanfold::detail {

inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

/// Turns UTF-16 and UTF-32 into UTF-8 as they arrive, and passes all else unchanged. Half a character
/// becomes a NUL, which every reader refuses with its line.
class StreamDecoder {
 public:
  void feed(std::string_view piece, std::string& out);
  void finish(std::string& out);
  /// Whether the stream has proved to be UTF-16 or UTF-32.
  bool is_wide() const { return layout_ && layout_->unit_size > 1; }

  struct Layout {
    std::size_t unit_size = 1;
    bool big_endian = false;
  };

 private:
  void drain(std::string& out);

  std::optional<Layout> layout_;
  std::string pending_;
};

/// The length of the well-formed UTF-8 character that starts `content`, or 0.
std::size_t utf8_length(std::string_view content);

void append_utf8(std::string& out, char32_t code);

/// A whole file as UTF-8 with no byte-order mark, from UTF-8, UTF-16, UTF-32 or Windows-1252.
/// Throws `InvalidInput` if it holds a NUL or mixes encodings.
std::string decode_text_file(std::string content, const std::string& name);

}  // namespace fanfold::detail
