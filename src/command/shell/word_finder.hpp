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

/// The names after `$` and `${`, and those in arithmetic. Quoted ones count, since another shell may get
/// them.
std::set<std::string> find_variables(std::string_view code);

/// The words that the shell will make of a typed one in `directory`, as far as quotes, `~`, the environment's
/// variables and `$(pwd)` decide it. If more does, such as a placeholder or a pattern, that is one empty
/// word.
std::vector<std::string> expand_word(std::string_view typed, const std::string& directory);

}  // namespace fanfold::detail
