// Finds and expands the words and variables in a command that may name its input files. Unlike `scan_script`,
// these functions accept any text, such as a here-document or a line of Python.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace fanfold::detail {

struct FoundWord {
  enum class Role : std::uint8_t { program, argument, redirected_output };

  std::string typed;
  Role role = Role::argument;
};

/// Splits at the blanks and operators that are not quoted, and leaves out comments.
std::vector<FoundWord> find_words(std::string_view code);

/// The word without its outermost quotes.
std::string unquoted(std::string_view typed);

/// The variable names after `$` and `${`, and the names in arithmetic. Names inside quotes count too, since
/// the quoted text may be passed to another shell.
std::set<std::string> find_variables(std::string_view code);

/// Predicts the words into which the shell will expand `typed` in `directory`. It handles quotes, `~`,
/// environment variables and `$(pwd)`. For anything else, such as a placeholder or a glob, it returns one
/// empty word.
std::vector<std::string> expand_word(std::string_view typed, const std::string& directory);

}  // namespace fanfold::detail
