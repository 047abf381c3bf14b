#include "command/shell/scanner.hpp"

#include <utility>

#include "base/text.hpp"
#include "command/shell/grammar.hpp"
#include "command/shell/words.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {

Scanner::Level::Level(Scanner& scanner) : depth_(scanner.context_.depth) {
  constexpr int deepest_construct = 100;
  // The command itself is the first level.
  if (depth_ > deepest_construct) {
    throw InvalidInput(
        fmt::format("the command nests substitutions more than {} deep, at {}; put it in a script",
                    deepest_construct, excerpt(scanner.source_.substr(scanner.at_), 30)));
  }
  ++depth_;
}

Script scan_script(std::string_view command, std::span<const std::string> columns, Dialect dialect) {
  return Scanner(command, {columns, dialect}).commands();
}

Script Scanner::commands() && {
  command_list(false);
  return std::move(script_);
}

void Scanner::copy(std::size_t count) {
  const std::string_view taken = source_.substr(at_, count);
  emit(taken);
  at_ += taken.size();
}

void Scanner::command_list(bool in_substitution) {
  const Level level(*this);
  Grammar grammar(script_);
  while (!done()) {
    if (is_one_of(peek(), " \t") || sees("\\\n")) {
      copy(peek() == '\\' ? 2 : 1);
    } else if (sees("#")) {
      comment();
    } else if (sees("((")) {
      arithmetic('(', ')');
      grammar.separator();
    } else if (sees("(")) {
      copy();
      grammar.open_parenthesis();
    } else if (sees(")")) {
      copy();
      if (!grammar.close_parenthesis() && in_substitution) return;
    } else if (is_one_of(peek(), "<>") && peek(1) != '(') {
      redirection(grammar);
    } else if (is_one_of(peek(), ";&|")) {
      script_.has_pipeline = script_.has_pipeline || (sees("|") && !sees("||"));
      copy(sees("||") ? 2 : 1);
      grammar.separator();
    } else if (sees("\n")) {
      copy();
      grammar.separator();
      for (const HereDocument& document : std::exchange(pending_, {})) here_document(document);
    } else {
      word(grammar);
    }
  }
}

void Scanner::redirection(Grammar& grammar) {
  if (sees("<<") && !sees("<<<")) return here_operator();
  const std::size_t pair = is_one_of(peek(1), ">&|") ? 2 : 1;
  const std::string_view typed = source_.substr(at_, sees("<<<") ? 3 : pair);
  grammar.redirection(typed);
  copy(typed.size());
}

void Scanner::comment() {
  for (; !done() && peek() != '\n'; copy()) {
    if (placeholder_at(at_)) ++script_.placeholder_count;
  }
}

void Scanner::word(Grammar& grammar) {
  const std::size_t start = at_;
  std::vector<std::size_t> outer_substitutions = std::exchange(word_substitutions_, {});
  if (grammar.at_command_start()) command_start_ = start;
  subscript();
  while (!done()) {
    if (sees("<(") || sees(">(")) {
      copy(2);
      command_list(true);
    } else if (is_one_of(peek(), " \t\n;&|()<>")) {
      break;
    } else {
      step(Quotes::none);
    }
  }
  grammar.word(source_.substr(start, at_ - start),
               std::exchange(word_substitutions_, std::move(outer_substitutions)));
}

// In `name[...]=value` the subscript is arithmetic.
void Scanner::subscript() {
  std::size_t name_size = 0;
  while (is_name_character(peek(name_size))) ++name_size;
  if (peek(name_size) != '[') return;
  if (subscript_end_ <= at_) subscript_end_ = std::min(source_.find_first_of("]\n;", at_), source_.size());
  const std::string_view end = source_.substr(subscript_end_);
  if (!end.starts_with("]=") && !end.starts_with("]+=")) return;
  copy(name_size);
  arithmetic('[', ']');
}

void Scanner::step(Quotes quotes) {
  if (substitution(quotes)) return;
  if (quotes == Quotes::single) return copy();
  if (sees("\\")) return backslash(quotes);
  if (quotes == Quotes::ansi) return copy();
  if (sees("$")) return dollar(quotes);
  if (sees("`")) return backticks(quotes);
  if (quotes == Quotes::none && sees("'")) return quoted(Quotes::single, 1);
  if (quotes == Quotes::none && sees("\"")) return quoted(Quotes::twin, 1);
  copy();
}

void Scanner::quoted(Quotes quotes, std::size_t opener_size) {
  const char closer = peek(opener_size - 1);
  copy(opener_size);
  while (!done() && peek() != closer) step(quotes);
  copy();
}

void Scanner::backslash(Quotes quotes) {
  if (!placeholder_at(at_ + 1)) return copy(2);
  // It must not reach the value. Before a brace, the shell drops a bare backslash and keeps a quoted one.
  if (quotes != Quotes::none) emit("\\\\");
  ++at_;
}

void Scanner::dollar(Quotes quotes) {
  if (sees("${")) return parameter(quotes);
  if (sees("$$")) return copy(2);
  if (sees("$\\")) emit("\\");  // a lone dollar, which must not join what follows the backslash
  copy();
  if (sees("((")) return arithmetic('(', ')');
  if (sees("[") && context_.dialect == Dialect::bash) return arithmetic('[', ']');
  if (sees("(")) {
    copy();
    const Substitution::Accepts outer = std::exchange(context_.accepts, Substitution::Accepts::anything);
    command_list(true);
    context_.accepts = outer;
  } else if (sees("'") && quotes == Quotes::none) {
    if (context_.dialect != Dialect::bash) unsure_ = true;
    quoted(Quotes::ansi, 1);
  }
}

void Scanner::parameter(Quotes quotes) {
  const Level level(*this);
  const bool outer = std::exchange(context_.in_parameter, true);
  copy(2);
  while (!done() && peek() != '}') {
    if (sees("'") && quotes != Quotes::none) unsure_ = true;
    if (sees("\"")) {
      quoted(Quotes::twin, 1);
    } else {
      step(quotes);
    }
  }
  copy();
  context_.in_parameter = outer;
}

void Scanner::arithmetic(char open, char close) {
  const Level level(*this);
  const Substitution::Accepts outer = std::exchange(context_.accepts, Substitution::Accepts::numbers);
  copy();
  for (int depth = 1; depth > 0 && !done();) {
    if (peek() == open) ++depth;
    if (peek() == close) --depth;
    step(Quotes::none);
  }
  context_.accepts = outer;
}

// Shells disagree on backslashes between backticks, so those that hold a value become $(...).
void Scanner::backticks(Quotes quotes) {
  const std::string_view escapable = quotes == Quotes::twin ? "$`\\\"" : "$`\\";
  std::string body;
  std::size_t size = 1;
  for (; at_ + size < source_.size() && peek(size) != '`'; ++size) {
    if (peek(size) == '\\' && is_one_of(peek(size + 1), escapable)) ++size;
    body += peek(size);
  }
  Context context = context_;
  context.accepts = Substitution::Accepts::anything;
  Script inner = Scanner(body, context).commands();
  script_.has_pipeline = script_.has_pipeline || inner.has_pipeline;
  if (inner.placeholder_count == 0 || peek(size) != '`') return copy(size + 1);
  at_ += size + 1;
  emit(body.starts_with('(') ? "$( " : "$(");
  splice(std::move(inner));
  emit(body.find_first_of("#\n") == std::string::npos ? ")" : "\n)");
}

}  // namespace fanfold::detail
