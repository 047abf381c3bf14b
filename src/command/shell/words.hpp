// Small string helpers for shell words.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace fanfold::detail {

/// A character of a shell variable's name.
constexpr bool is_name_character(char character) {
  return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z') ||
         (character >= '0' && character <= '9') || character == '_';
}

constexpr bool is_one_of(char character, std::string_view set) {
  return set.find(character) != std::string_view::npos;
}

/// Whether `list`, which has a space between its words, holds `word`.
bool is_listed(std::string_view word, std::string_view list);

/// Whether the text is not empty and holds only name characters and `others`.
bool is_name_with(std::string_view content, std::string_view others);

/// Whether the word has the form NAME=VALUE.
bool is_assignment(std::string_view word);

std::string joined(std::span<const std::string> words, std::string_view separator = " ");

std::string replaced(std::string_view content, char character, std::string_view replacement);

}  // namespace fanfold::detail
