#pragma once

#include <string>
#include <vector>

#include "command/shell/script.hpp"

namespace fanfold::detail {

/// As much of the shell's grammar as quoting depends on: where commands start, which parenthesis ends a
/// substitution, and which words are evaluated again. It hears the words and operators of one command list.
class Grammar {
 public:
  explicit Grammar(Script& script) : script_(script) {}

  bool at_command_start() const { return !command_ && !redirecting_ && !in_test_; }

  /// `substitutions` are the pieces whose holes stand directly in this word.
  void word(std::string_view typed, std::vector<std::size_t> substitutions);
  void separator();
  void redirection(std::string_view typed);
  void open_parenthesis();
  /// False if it closes nothing within this list.
  bool close_parenthesis();

 private:
  void first_word(std::string_view typed);
  void test_word(std::string_view typed, std::vector<std::size_t> substitutions);
  void always_quote(const std::vector<std::size_t>& substitutions);
  void restrict(const std::vector<std::size_t>& substitutions, Substitution::Accepts accepts);

  Script& script_;
  /// The current one of `Script::commands`.
  std::optional<std::size_t> command_;
  /// A '(' for each open parenthesis, and a 'c' for each open `case`.
  std::string open_;
  /// What the target of the pending redirection accepts.
  std::optional<Substitution::Accepts> redirecting_;
  bool in_test_ = false;
  /// What the operator just before, within [[ ]], accepts.
  Substitution::Accepts operand_ = Substitution::Accepts::anything;
  std::vector<std::size_t> previous_substitutions_;
};

}  // namespace fanfold::detail
