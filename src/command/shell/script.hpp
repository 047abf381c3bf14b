// A shell lexer that splits a command at its placeholders, and records the quoting context of each
// placeholder.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "command/shell/placeholder.hpp"

namespace fanfold::detail {

enum class Dialect : std::uint8_t { bash, posix };

/// The quotes that are open at some point of a command. `ansi` is bash's $'...'.
enum class Quotes : std::uint8_t { none, single_quote, double_quote, ansi, here_document };

/// A placeholder, and the quoting context in which it appears.
struct Substitution {
  /// Where the shell evaluates even quoted text, only some values are harmless.
  enum class Accepts : std::uint8_t { anything, plain_words, numbers };

  Placeholder placeholder;
  Quotes quotes = Quotes::none;
  Accepts accepts = Accepts::anything;
  /// Whether even a plain word would merge with its neighbours, as in `$HOME{}` or `{}>log`.
  bool needs_quotes = false;
  /// No quoting can stop a line of the value from ending a here-document, so there the value is passed in a
  /// variable.
  bool needs_variable = false;
};

/// Literal shell text, and the placeholder that follows it, if any.
struct ScriptPiece {
  std::string shell_text;
  std::optional<Substitution> substitution;
};

/// A command, cut at its placeholders.
struct Script {
  std::vector<ScriptPiece> pieces{1};
  /// The words of each simple command as they were typed, without assignments and redirections.
  std::vector<std::vector<std::string>> commands;
  /// Includes placeholders in shell comments.
  std::size_t placeholder_count = 0;
  /// The concatenation of every unquoted `{...}` that is not a placeholder.
  std::string unquoted_braces;
  /// Whether the command has a `|` operator. A `|` between the patterns of a `case` counts too.
  bool has_pipeline = false;
};

/// Lexes the command as the shell would. `columns` are the names that placeholders may use.
Script scan_script(std::string_view command, std::span<const std::string> columns, Dialect dialect);

}  // namespace fanfold::detail
