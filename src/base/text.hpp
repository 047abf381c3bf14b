// Helpers for the text of messages, and for parsing numbers.
#pragma once

// Whoever includes this may call `fmt::format`. Only text.cpp compiles its body, so nothing links libfmt.
#include <fmt/core.h>

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fanfold::detail {

/// Users' text as a message shows it: in quotes, with control characters escaped, and cut if long.
std::string excerpt(std::string_view content, std::size_t max_count = 60);

/// "1 task", "2 tasks".
std::string counted(std::size_t count, std::string_view noun);

/// "a", "a and b", "a, b and c", and of a long list the first few "and 20 more".
std::string listed(const std::vector<std::string>& items);

/// The number that the whole text spells, if it fits.
template <class T, class... Base>
std::optional<T> parse_number(std::string_view content, Base... base) {
  T number{};
  const auto [end, error] = std::from_chars(content.data(), content.data() + content.size(), number, base...);
  if (error != std::errc{} || end != content.data() + content.size()) return std::nullopt;
  return number;
}

/// Prints a line on standard error, with the prefix "fanfold: ".
void print_message(std::string_view message);

}  // namespace fanfold::detail
