#pragma once

// Finds the words and variables in a command that may name what its tasks read. Unlike `scan_script`, it
// takes any text, such as a here-document or a line of Python, and refuses none.

#include <set>
#include <string>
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

/// The names after `$` and `${`, and those in arithmetic. Quoted ones count, since another shell may get
/// them.
std::set<std::string> find_variables(std::string_view code);

}  // namespace fanfold::detail
