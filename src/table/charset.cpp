#include "table/charset.hpp"

#include "table/scan.hpp"

namespace fanfold::detail {
namespace {

using Layout = StreamDecoder::Layout;

constexpr bool is_ascii(char character) { return static_cast<unsigned char>(character) < 0x80; }
constexpr bool is_surrogate(char32_t code) { return code >= 0xD800 && code <= 0xDFFF; }

/// None while `start` is too short to tell. Plain text is known after two bytes, so a pipe is not held up.
std::optional<Layout> detect_layout(std::string_view start, bool is_whole) {
  if (start.size() < 2) return is_whole ? std::optional(Layout{}) : std::nullopt;
  if (start.starts_with("\xFE\xFF")) return Layout{2, true, true};
  const bool marked = start.starts_with("\xFF\xFE");
  if (!marked && start[0] != '\0' && start[1] != '\0') return Layout{};
  if (start.size() < 4 && !is_whole) return std::nullopt;
  if (start[0] == '\0') return Layout{start[1] == '\0' ? 4U : 2U, true, start.substr(2, 2) == "\xFE\xFF"};
  return Layout{start.substr(2, 2) == std::string_view("\0\0", 2) ? 4U : 2U, false, marked};
}

char32_t unit_at(std::string_view bytes, std::size_t offset, Layout layout) {
  char32_t unit = 0;
  for (std::size_t index = 0; index < layout.unit_size; ++index) {
    const std::size_t place = layout.big_endian ? index : layout.unit_size - 1 - index;
    unit = (unit << 8U) | static_cast<unsigned char>(bytes[offset + place]);
  }
  return unit;
}

void unify_line_ends(std::string& content) {
  std::size_t kept = content.find('\r');
  if (kept == npos) return;
  for (std::size_t at = kept; at < content.size(); ++at) {
    const bool is_return = content[at] == '\r';
    if (!is_return || content[at + 1] != '\n') content[kept++] = is_return ? '\n' : content[at];
  }
  content.resize(kept);
}

struct Utf8Survey {
  std::size_t first_bad_byte = npos;
  bool has_multibyte = false;
};

Utf8Survey survey_utf8(std::string_view content) {
  Utf8Survey survey;
  for (std::size_t at = 0; at < content.size(); ++at) {
    if (is_ascii(content[at])) continue;
    if (const std::size_t length = utf8_length(content.substr(at)); length > 0) {
      survey.has_multibyte = true;
      at += length - 1;
    } else if (survey.first_bad_byte == npos) {
      survey.first_bad_byte = at;
    }
  }
  return survey;
}

std::string from_windows_1252(std::string_view content, const std::string& name) {
  // The characters 0x80 to 0x9F, with '?' where there is none. The others are those of Latin-1.
  constexpr std::u16string_view extras = u"€?‚ƒ„…†‡ˆ‰Š‹Œ?Ž??‘’“”•–—˜™š›œ?žŸ";
  // Whole words of such bytes are Cyrillic, Greek or East Asian text in a code page of its own.
  constexpr std::size_t longest_western_run = 3;
  std::string result;
  std::size_t run = 0;
  for (std::size_t at = 0; at < content.size(); ++at) {
    const auto byte = static_cast<unsigned char>(content[at]);
    const char32_t code = byte >= 0x80 && byte < 0xA0 ? extras[byte - 0x80U] : byte;
    run = byte < 0x80 ? 0 : run + 1;
    if (run > longest_western_run || (run > 0 && code == '?')) {
      refuse(name, line_at(content, at),
             "the text is neither UTF-8 nor Windows-1252; save the file as UTF-8");
    }
    append_utf8(result, code);
  }
  return result;
}

}  // namespace

void StreamDecoder::feed(std::string_view piece, std::string& out) {
  pending_ += piece;
  if (!layout_) layout_ = detect_layout(pending_, false);
  if (layout_) drain(*layout_, out);
}

void StreamDecoder::finish(std::string& out) {
  if (!layout_) layout_ = detect_layout(pending_, true);
  drain(layout_.value_or(Layout{}), out);
  if (!pending_.empty()) out += '\0';
  pending_.clear();
}

void StreamDecoder::drain(Layout layout, std::string& out) {
  if (layout.unit_size == 1) {
    out += pending_;
    pending_.clear();
    return;
  }
  std::size_t at = 0;
  for (; at + layout.unit_size <= pending_.size(); at += layout.unit_size) {
    char32_t code = unit_at(pending_, at, layout);
    if (layout.unit_size == 2 && code >= 0xD800 && code < 0xDC00) {
      if (at + 4 > pending_.size()) break;
      if (const char32_t low = unit_at(pending_, at + 2, layout); low >= 0xDC00 && low <= 0xDFFF) {
        code = 0x10000 + ((code - 0xD800) << 10U) + (low - 0xDC00);
        at += 2;
      }
    }
    append_utf8(out, is_surrogate(code) || code > 0x10FFFF ? 0 : code);
  }
  pending_.erase(0, at);
}

bool is_wide_text(std::string_view content) {
  return detect_layout(content, true).value_or(Layout{}).unit_size > 1;
}

std::string narrowed(std::string_view content) {
  std::string result;
  StreamDecoder decoder;
  decoder.feed(content, result);
  decoder.finish(result);
  return result;
}

std::size_t utf8_length(std::string_view content) {
  if (content.empty()) return 0;
  const auto lead = static_cast<unsigned char>(content[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const std::size_t length = 2U + (lead >= 0xE0 ? 1U : 0U) + (lead >= 0xF0 ? 1U : 0U);
  if (content.size() < length) return 0;
  char32_t code = lead & (0x7FU >> length);
  for (const char character : content.substr(1, length - 1)) {
    const auto byte = static_cast<unsigned char>(character);
    if ((byte & 0xC0U) != 0x80U) return 0;
    code = (code << 6U) | (byte & 0x3FU);
  }
  const bool is_overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  return is_overlong || is_surrogate(code) || code > 0x10FFFF ? 0 : length;
}

void append_utf8(std::string& out, char32_t code) {
  if (code < 0x80) {
    out += static_cast<char>(code);
    return;
  }
  unsigned following = 1U + (code >= 0x800 ? 1U : 0U) + (code >= 0x10000 ? 1U : 0U);
  out += static_cast<char>((0xFF80U >> following) | (code >> (6 * following)));
  while (following-- > 0) out += static_cast<char>(0x80U | ((code >> (6 * following)) & 0x3FU));
}

std::string decode_text_file(std::string content, const std::string& name) {
  if (is_wide_text(content)) content = narrowed(content);
  const bool marked = content.starts_with(byte_order_mark);
  if (marked) content.erase(0, byte_order_mark.size());
  if (content.ends_with('\x1A')) content.pop_back();  // The end-of-file mark that Windows' `copy` appends.
  unify_line_ends(content);
  if (const std::size_t nul = content.find('\0'); nul != npos) {
    refuse(
        name, line_at(content, nul),
        "a NUL byte or a broken character cannot be passed to a task; remove it, or save the file again as "
        "UTF-8 text");
  }
  const Utf8Survey survey = survey_utf8(content);
  if (survey.first_bad_byte == npos) return content;
  if (marked || survey.has_multibyte) {
    refuse(name, line_at(content, survey.first_bad_byte),
           "this line is not UTF-8, though other text in the file is; save the whole file as UTF-8");
  }
  return from_windows_1252(content, name);
}

}  // namespace fanfold::detail
