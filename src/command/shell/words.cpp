#include "command/shell/words.hpp"

#include <algorithm>

namespace fanfold::detail {

bool is_listed(std::string_view word, std::string_view list) {
  while (!list.empty()) {
    const std::string_view entry = list.substr(0, list.find(' '));
    if (entry == word) return true;
    list.remove_prefix(std::min(list.size(), entry.size() + 1));
  }
  return false;
}

bool is_name_with(std::string_view content, std::string_view others) {
  return !content.empty() && std::all_of(content.begin(), content.end(), [others](char character) {
    return is_name_character(character) || is_one_of(character, others);
  });
}

bool is_assignment(std::string_view word) {
  const std::size_t equals = word.find('=');
  return equals != std::string_view::npos && is_name_with(word.substr(0, equals), "+");
}

std::string joined(std::span<const std::string> words, std::string_view separator) {
  std::string result;
  for (const std::string& word : words) {
    if (&word != words.data()) result += separator;
    result += word;
  }
  return result;
}

std::string replaced(std::string_view content, char character, std::string_view replacement) {
  std::string result;
  for (const char next : content) {
    if (next == character) {
      result += replacement;
    } else {
      result += next;
    }
  }
  return result;
}

}  // namespace fanfold::detail
