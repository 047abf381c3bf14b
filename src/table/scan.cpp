#include "table/scan.hpp"

#include <array>

#include "base/text.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {
namespace {

constexpr std::array<std::string_view, 5> paddings = {" ", "\t", "\u00A0", "\u200B", "\uFEFF"};

constexpr bool is_visible_ascii(char character) { return character > ' ' && character <= '~'; }

}  // namespace

std::string_view trimmed(std::string_view content) {
  while (!content.empty() && !(is_visible_ascii(content.front()) && is_visible_ascii(content.back()))) {
    const std::size_t size = content.size();
    for (const std::string_view padding : paddings) {
      consume(content, padding);
      if (content.ends_with(padding)) content.remove_suffix(padding.size());
    }
    if (content.size() == size) break;
  }
  return content;
}

std::string loose_name(std::string_view name) {
  std::string result;
  for (const char character : trimmed(name)) {
    if (character == ' ' || character == '_' || character == '-') continue;
    result += character >= 'A' && character <= 'Z' ? static_cast<char>(character - 'A' + 'a') : character;
  }
  return result;
}

std::size_t line_at(std::string_view content, std::size_t offset) {
  const std::string_view before = content.substr(0, offset);
  return 1 + static_cast<std::size_t>(std::count(before.begin(), before.end(), '\n'));
}

void refuse(std::string_view name, std::size_t line, std::string_view problem) {
  throw InvalidInput(fmt::format("{}:{}: {}", name, line, problem));
}

}  // namespace fanfold::detail
