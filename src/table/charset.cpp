#include "table/charset.hpp"

#include <array>
#include <cerrno>
#include <cstdint>

#include "base/text.hpp"
#include "fanfold/error.hpp"
#include "table/scan.hpp"

namespace fanfold::detail {
namespace {

using namespace std::string_view_literals;

struct Mark {
  std::string_view bytes;
  std::string_view encoding;
};

// UTF-32LE comes first, since its mark starts with that of UTF-16LE.
constexpr std::array<Mark, 5> marks{{{"\xFF\xFE\0\0"sv, "UTF-32LE"},
                                     {"\0\0\xFE\xFF"sv, "UTF-32BE"},
                                     {"\xFF\xFE", "UTF-16LE"},
                                     {"\xFE\xFF", "UTF-16BE"},
                                     {byte_order_mark, "UTF-8"}}};

constexpr bool is_surrogate(char32_t code) { return code >= 0xD800 && code <= 0xDFFF; }

iconv_t open_converter(const std::string& encoding) {
  iconv_t converter = ::iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(converter) != -1) return converter;
  throw InvalidInput(
      fmt::format("iconv knows no encoding {}; give a name from `iconv -l`, such as latin1 or cp1250",
                  excerpt(encoding)));
}

std::string not_encoded_as(std::string_view encoding) {
  return fmt::format(
      "this line is not valid {}; save the file as UTF-8, or name its encoding with --encoding, as in "
      "--encoding cp1252",
      encoding);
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

}  // namespace

void check_encoding(const std::string& encoding) { ::iconv_close(open_converter(encoding)); }

std::string_view marked_encoding(std::string_view start) {
  const auto* mark =
      std::ranges::find_if(marks, [&](const Mark& each) { return start.starts_with(each.bytes); });
  return mark == marks.end() ? std::string_view() : mark->encoding;
}

void StreamDecoder::feed(std::string_view piece, bool is_last, std::string& out) {
  if (has_failed_) return;
  pending_ += piece;
  if (!has_started_) {
    const auto may_grow_into = [this](const Mark& mark) { return mark.bytes.starts_with(pending_); };
    if (!is_last && std::ranges::any_of(marks, may_grow_into)) return;
    if (const std::string_view marked = marked_encoding(pending_); !marked.empty()) encoding_ = marked;
    if (!encoding_.empty()) converter_.reset(open_converter(encoding_));
    has_started_ = true;
  }
  if (!converter_) {
    out += pending_;
    return pending_.clear();
  }
  char* in = pending_.data();
  std::size_t left = pending_.size();
  convert(&in, &left, out);
  pending_.erase(0, pending_.size() - left);
  if (!is_last) return;
  convert(nullptr, nullptr, out);  // some converters hold a letter back, in case an accent follows
  has_failed_ = has_failed_ || left > 0;
}

void StreamDecoder::convert(char** in, std::size_t* left, std::string& out) {
  std::array<char, 16384> buffer{};
  int error = E2BIG;
  while (error == E2BIG) {
    char* next = buffer.data();
    std::size_t room = buffer.size();
    error = ::iconv(converter_.get(), in, left, &next, &room) == SIZE_MAX ? errno : 0;
    out.append(buffer.data(), next);
  }
  has_failed_ = has_failed_ || error == EILSEQ;
}

std::string StreamDecoder::problem() const { return not_encoded_as(encoding_); }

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

std::string decode_text_file(std::string content, const std::string& name, const std::string& encoding) {
  StreamDecoder decoder(encoding);
  std::string decoded;
  decoded.reserve(content.size());
  // In pieces, so that the decoder holds no third copy of a large file.
  constexpr std::size_t piece = 1U << 20U;
  for (std::size_t at = 0; at < content.size(); at += piece)
    decoder.feed(std::string_view(content).substr(at, piece), at + piece >= content.size(), decoded);
  content = std::move(decoded);
  if (content.starts_with(byte_order_mark)) content.erase(0, byte_order_mark.size());
  if (content.ends_with('\x1A')) content.pop_back();  // The end-of-file mark that Windows' `copy` appends.
  unify_line_ends(content);
  for (std::size_t at = 0, length = 0; at < content.size(); at += length) {
    if (content[at] == '\0') {
      refuse(
          name, line_at(content, at),
          "a NUL byte cannot be passed on; remove it, or if the file is UTF-16, give --encoding utf-16le or "
          "utf-16be");
    }
    length = utf8_length(std::string_view(content).substr(at));
    if (length == 0) refuse(name, line_at(content, at), not_encoded_as("UTF-8"));
  }
  if (decoder.has_failed()) refuse(name, line_at(content, content.size()), decoder.problem());
  return content;
}

}  // namespace fanfold::detail
