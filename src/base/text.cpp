#define FMT_HEADER_ONLY
#include "base/text.hpp"

#include <fmt/format.h>
#include <cstdio>

namespace fanfold::detail {

// Makes the compiler emit the function that `fmt::format` calls in every other file.
[[gnu::used]] std::string (*const compiled_vformat)(fmt::string_view, fmt::format_args) = fmt::vformat;

std::string excerpt(std::string_view content, std::size_t max_count) {
  std::size_t shown = std::min(max_count, content.size());
  const auto continues_character = [&](std::size_t at) {
    return (static_cast<unsigned char>(content[at]) & 0xC0U) == 0x80U;
  };
  while (shown > 0 && shown < content.size() && continues_character(shown)) --shown;

  std::string result = "'";
  for (const char character : content.substr(0, shown)) {
    const auto code = static_cast<unsigned char>(character);
    if (character == '\n') {
      result += "\\n";
    } else if (character == '\t') {
      result += "\\t";
    } else if (code < 0x20 || code == 0x7F) {
      result += fmt::format("\\x{:02x}", code);
    } else {
      result += character;
    }
  }
  return result + (shown < content.size() ? "...'" : "'");
}

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string listed(const std::vector<std::string>& items) {
  constexpr std::size_t max_count = 8;
  std::string list;
  for (std::size_t at = 0; at < items.size(); ++at) {
    if (at == max_count && items.size() > max_count + 1)
      return fmt::format("{} and {} more", list, items.size() - max_count);
    list += (at == 0 ? "" : at + 1 == items.size() ? " and " : ", ") + items[at];
  }
  return list;
}

void print_message(std::string_view message) {
  std::fputs(fmt::format("fanfold: {}\n", message).c_str(), stderr);
}

}  // namespace fanfold::detail
