// String helpers and the "FILE:LINE" error that the parsers of this folder share.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

namespace fanfold::detail {

inline constexpr std::size_t npos = std::string_view::npos;

using Names = std::span<const std::string>;

constexpr bool is_digit(char character) { return character >= '0' && character <= '9'; }

inline bool is_digits(std::string_view content) {
  return !content.empty() && std::all_of(content.begin(), content.end(), is_digit);
}

/// Drops `prefix` from `content` if it is there.
inline bool consume(std::string_view& content, std::string_view prefix) {
  if (!content.starts_with(prefix)) return false;
  content.remove_prefix(prefix.size());
  return true;
}

/// Without the blanks, tabs, no-break spaces and zero-width marks around it.
std::string_view trimmed(std::string_view content);

/// In lower case and without blanks, `_` and `-`, so that "Time Step" equals "time_step".
std::string loose_name(std::string_view name);

/// The number, from 1, of the line that holds `offset`.
std::size_t line_at(std::string_view content, std::size_t offset);

/// Throws `InvalidInput` with "NAME:LINE: problem".
[[noreturn]] void refuse(std::string_view name, std::size_t line, std::string_view problem);

}  // namespace fanfold::detail
