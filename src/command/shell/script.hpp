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

/// A placeholder, and how the shell will read the place where it stands.
struct Substitution {
  /// Where the shell evaluates even quoted text, only some values are harmless.
  enum class Accepts : std::uint8_t { anything, plain_words, numbers };

  Placeholder placeholder;
  Quotes quotes = Quotes::none;
  Accepts accepts = Accepts::anything;
  /// Whether even a plain word would merge with its neighbours, as in `$HOME{}` or `{}>log`.
  bool needs_quotes = false;
  /// Within a here-document no quoting hides a line that ends it, so the value comes in a variable.
  bool needs_variable = false;
};

/// Shell text, and the hole that follows it.
struct ScriptPiece {
  std::string shell_text;
  std::optional<Substitution> substitution;
};

/// A command, cut at its placeholders.
struct Script {
  std::vector<ScriptPiece> pieces{1};
  /// The words of each simple command as they were typed, without assignments and redirections.
  std::vector<std::vector<std::string>> commands;
  /// Those in comments count too.
  std::size_t placeholder_count = 0;
  /// Each `{...}` outside quotes that is no placeholder, one after the other.
  std::string unquoted_braces;
  /// Whether it has a `|` operator. One between the patterns of a `case` counts too.
  bool has_pipeline = false;
};

/// Follows the shell's own lexing to learn the surroundings of each placeholder.
Script scan_script(std::string_view command, std::span<const std::string> columns, Dialect dialect);

}  // namespace fanfold::detail
