#include <algorithm>

#include "command/shell/scanner.hpp"
#include "command/shell/words.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {

std::optional<Placeholder> Scanner::placeholder_at(std::size_t open) const {
  if (context_.in_parameter || open >= source_.size() || source_[open] != '{') return std::nullopt;
  if (source_.substr(open).starts_with("{=") && last_perl_end_ != std::string_view::npos &&
      last_perl_end_ >= open + 2) {
    throw InvalidInput(
        "GNU parallel's {= perl =} is not supported: use {.} {/} {//} {/.}, or the shell, as in "
        "'x={}; echo ${x%.tar.gz}'");
  }
  const std::size_t close = source_.find_first_of("{}", open + 1);
  if (close == std::string_view::npos || source_[close] != '}') return std::nullopt;
  return parse_placeholder(source_.substr(open + 1, close - open - 1), context_.columns);
}

bool Scanner::merges_with_neighbours(std::size_t end) const {
  const std::string_view before = source_.substr(0, at_);
  const char next = end < source_.size() ? source_[end] : '\0';
  if (is_one_of(next, "<>") || (next == '}' && !before.ends_with(".."))) return true;
  if (command_start_ == at_ && next != '=') return true;  // the value could be a keyword
  const auto lead = std::find_if(before.rbegin(), before.rend(), [](char character) {
    return !is_name_character(character) && !is_one_of(character, "\\\n");
  });
  return lead != before.rend() && is_one_of(*lead, "$~");
}

void Scanner::note_unquoted_braces() {
  if (!sees("{") || context_.in_parameter) return;
  const std::size_t close = source_.find_first_of("{}", at_ + 1);
  if (close == std::string_view::npos || source_[close] != '}') return;
  const bool names_descriptor = is_one_of(peek(close - at_ + 1), "<>");  // as in `exec {log}>file`
  if (!names_descriptor) script_.unquoted_braces += source_.substr(at_, close + 1 - at_);
}

bool Scanner::substitution(Quotes quotes) {
  // Quoted text is often a script for another shell, so its ${...} stays as typed too.
  const bool is_literal = quotes == Quotes::single || quotes == Quotes::ansi;
  if (is_literal && source_.substr(0, at_).ends_with('$')) return false;
  const std::optional<Placeholder> placeholder = placeholder_at(at_);
  if (!placeholder) {
    if (quotes == Quotes::none) note_unquoted_braces();
    return false;
  }
  const std::size_t end = source_.find('}', at_) + 1;
  word_substitutions_.push_back(script_.pieces.size() - 1);
  script_.pieces.back().substitution = Substitution{
      .placeholder = *placeholder,
      .quotes = quotes,
      .accepts = unsure_ ? std::max(context_.accepts, Substitution::Accepts::plain_words) : context_.accepts,
      .needs_quotes = quotes == Quotes::ansi || (quotes != Quotes::single && merges_with_neighbours(end)),
      .needs_variable = context_.in_here_document};
  script_.pieces.emplace_back();
  ++script_.placeholder_count;
  at_ = end;
  return true;
}

void Scanner::splice(Script inner) {
  for (ScriptPiece& piece : inner.pieces) {
    if (piece.substitution && unsure_)
      piece.substitution->accepts = std::max(piece.substitution->accepts, Substitution::Accepts::plain_words);
    script_.pieces.push_back(std::move(piece));
  }
  for (std::vector<std::string>& words : inner.commands) script_.commands.push_back(std::move(words));
  script_.placeholder_count += inner.placeholder_count;
}

}  // namespace fanfold::detail
