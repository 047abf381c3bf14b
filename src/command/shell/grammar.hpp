// The part of the shell's grammar that quoting depends on. The lexer in script.cpp feeds it words and
// operators.
#pragma once

#include <string>
#include <vector>

#include "command/shell/script.hpp"

namespace fanfold::detail {

/// Tracks where commands start, which parenthesis ends a `$(...)`, and which words the shell evaluates a
/// second time. One object follows one command list.
class Grammar {
 public:
  explicit Grammar(Script& script) : script_(script) {}

  bool at_command_start() const { return !command_ && !redirecting_ && !in_test_; }

  /// `substitutions` holds the indices in `Script::pieces` of the placeholders that are directly in this
  /// word.
  void word(std::string_view typed, std::vector<std::size_t> substitutions);
  void separator();
  void redirection(std::string_view typed);
  void open_parenthesis();
  /// Returns false if the parenthesis was not opened within this command list.
  bool close_parenthesis();

 private:
  void first_word(std::string_view typed);
  void test_word(std::string_view typed, std::vector<std::size_t> substitutions);
  void always_quote(const std::vector<std::size_t>& substitutions);
  void restrict(const std::vector<std::size_t>& substitutions, Substitution::Accepts accepts);

  Script& script_;
  /// The index of the current command in `Script::commands`.
  std::optional<std::size_t> command_;
  /// A '(' for each open parenthesis, and a 'c' for each open `case`.
  std::string open_;
  /// What the target of the pending redirection accepts.
  std::optional<Substitution::Accepts> redirecting_;
  bool in_test_ = false;
  /// Within [[ ]], which values the preceding operator accepts as its operand.
  Substitution::Accepts operand_ = Substitution::Accepts::anything;
  std::vector<std::size_t> previous_substitutions_;
};

}  // namespace fanfold::detail
