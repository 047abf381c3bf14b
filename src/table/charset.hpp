#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace fanfold::detail {

inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
inline constexpr std::string_view replacement_character = "\uFFFD";

/// Turns UTF-16 and UTF-32 into UTF-8 as they arrive, and passes all else unchanged. Half a character
/// becomes a NUL, which every reader refuses with its line.
class StreamDecoder {
 public:
  void feed(std::string_view piece, std::string& out);
  void finish(std::string& out);
  /// Whether the stream is taken for UTF-16 or UTF-32 by its NUL bytes alone.
  bool guessed() const { return layout_ && layout_->unit_size > 1 && !layout_->marked; }

  struct Layout {
    std::size_t unit_size = 1;
    bool big_endian = false;
    bool marked = false;
  };

 private:
  void drain(Layout layout, std::string& out);

  std::optional<Layout> layout_;
  std::string pending_;
};

/// Whether `content` starts as UTF-16 or UTF-32 does.
bool is_wide_text(std::string_view content);

/// All of `content` through a `StreamDecoder`.
std::string narrowed(std::string_view content);

/// The length of the well-formed UTF-8 character that starts `content`, or 0.
std::size_t utf8_length(std::string_view content);

void append_utf8(std::string& out, char32_t code);

/// A whole file as UTF-8 with LF line ends and no byte-order mark, from UTF-8, UTF-16, UTF-32 or
/// Windows-1252. Throws `InvalidInput` if it holds a NUL or mixes encodings.
std::string decode_text_file(std::string content, const std::string& name);

}  // namespace fanfold::detail
