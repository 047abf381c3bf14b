#include "command/shell/script.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "command/shell/grammar.hpp"
#include "command/shell/words.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {
namespace {

bool continues_on_next_line(std::string_view line) {
  return (line.size() - (line.find_last_not_of('\\') + 1)) % 2 == 1;
}

/// The shortest of END, END_, END__ and so on that `source` does not hold.
std::string delimiter_absent_from(std::string_view source) {
  constexpr std::string_view stem = "END";
  std::size_t size = stem.size();
  for (std::size_t at = source.find(stem); at != std::string_view::npos; at = source.find(stem, at + 1))
    size = std::max(size, std::min(source.find_first_not_of('_', at + stem.size()), source.size()) - at + 1);
  return std::string(stem).append(size - stem.size(), '_');
}

/// The lexer behind `scan_script`. Each method copies one construct from the source into the script.
class Scanner {
 public:
  /// What the enclosing constructs impose on a placeholder.
  struct Context {
    std::span<const std::string> columns;
    Dialect dialect = Dialect::bash;
    Substitution::Accepts accepts = Substitution::Accepts::anything;
    bool in_here_document = false;
    bool in_parameter = false;
    int depth = 0;
  };

  Scanner(std::string_view source, const Context& context)
      : source_(source), context_(context), last_perl_end_(source.rfind("=}")) {}

  Script commands() &&;

 private:
  struct HereDocument {
    std::string delimiter;
    /// The piece that holds the delimiter as typed, and nothing else.
    std::size_t piece = 0;
    bool is_quoted = false;
    bool strips_tabs = false;
  };

  /// Counts one level of nesting while it exists, so that a deeply nested command cannot overflow the stack.
  class Level {
   public:
    explicit Level(Scanner& scanner);
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --depth_; }

   private:
    int& depth_;
  };

  bool done() const { return at_ >= source_.size(); }
  char peek(std::size_t ahead = 0) const {
    return at_ + ahead < source_.size() ? source_[at_ + ahead] : '\0';
  }
  bool next_is(std::string_view expected) const { return source_.substr(at_).starts_with(expected); }
  void emit(std::string_view shell_text) { script_.pieces.back().shell_text += shell_text; }
  void copy(std::size_t count = 1);
  void splice(Script inner);

  void command_list(bool in_substitution);
  void redirection(Grammar& grammar);
  void comment();
  void word(Grammar& grammar);
  void subscript();
  void step(Quotes quotes);
  void quoted(Quotes quotes, std::size_t opener_size);
  void backslash(Quotes quotes);
  void dollar(Quotes quotes);
  void parameter(Quotes quotes);
  void arithmetic(char open, char close);
  void backticks(Quotes quotes);

  std::optional<Placeholder> placeholder_at(std::size_t open) const;
  bool merges_with_neighbours(std::size_t end) const;
  void record_unquoted_braces();
  bool substitution(Quotes quotes);

  void here_operator();
  std::string_view here_body(const HereDocument& document);
  void here_document(const HereDocument& document);
  Script here_text(bool is_quoted) &&;

  std::string_view source_;
  Context context_;
  // These three cache searches of the source, since repeating a search at each word would take quadratic
  // time.
  std::size_t last_perl_end_;
  std::size_t subscript_end_ = 0;
  std::string unused_delimiter_;
  std::size_t at_ = 0;
  Script script_;
  std::vector<std::size_t> word_substitutions_;
  std::optional<std::size_t> command_start_;
  /// The here-documents whose bodies start after the next newline.
  std::vector<HereDocument> pending_;
  /// Set at a construct that different shells parse differently. After it no quoting can be trusted, so only
  /// plain words are accepted as values.
  bool unsure_ = false;
};

Scanner::Level::Level(Scanner& scanner) : depth_(scanner.context_.depth) {
  constexpr int max_depth = 100;
  // The command itself is the first level.
  if (depth_ > max_depth) {
    throw InvalidInput(
        fmt::format("the command nests substitutions more than {} deep, at {}; put it in a script", max_depth,
                    excerpt(scanner.source_.substr(scanner.at_), 30)));
  }
  ++depth_;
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
    if (is_one_of(peek(), " \t") || next_is("\\\n")) {
      copy(peek() == '\\' ? 2 : 1);
    } else if (next_is("#")) {
      comment();
    } else if (next_is("((")) {
      arithmetic('(', ')');
      grammar.separator();
    } else if (next_is("(")) {
      copy();
      grammar.open_parenthesis();
    } else if (next_is(")")) {
      copy();
      if (!grammar.close_parenthesis() && in_substitution) return;
    } else if (is_one_of(peek(), "<>") && peek(1) != '(') {
      redirection(grammar);
    } else if (is_one_of(peek(), ";&|")) {
      script_.has_pipeline = script_.has_pipeline || (next_is("|") && !next_is("||"));
      copy(next_is("||") ? 2 : 1);
      grammar.separator();
    } else if (next_is("\n")) {
      copy();
      grammar.separator();
      for (const HereDocument& document : std::exchange(pending_, {})) here_document(document);
    } else {
      word(grammar);
    }
  }
}

void Scanner::redirection(Grammar& grammar) {
  if (next_is("<<") && !next_is("<<<")) return here_operator();
  const std::size_t pair = is_one_of(peek(1), ">&|") ? 2 : 1;
  const std::string_view typed = source_.substr(at_, next_is("<<<") ? 3 : pair);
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
    if (next_is("<(") || next_is(">(")) {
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
  if (quotes == Quotes::single_quote) return copy();
  if (next_is("\\")) return backslash(quotes);
  if (quotes == Quotes::ansi) return copy();
  if (next_is("$")) return dollar(quotes);
  if (next_is("`")) return backticks(quotes);
  if (quotes == Quotes::none && next_is("'")) return quoted(Quotes::single_quote, 1);
  if (quotes == Quotes::none && next_is("\"")) return quoted(Quotes::double_quote, 1);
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
  // The backslash must not escape the first character of the value. Before a brace, the shell drops an
  // unquoted backslash and keeps a quoted backslash, so do the same.
  if (quotes != Quotes::none) emit("\\\\");
  ++at_;
}

void Scanner::dollar(Quotes quotes) {
  if (next_is("${")) return parameter(quotes);
  if (next_is("$$")) return copy(2);
  if (next_is("$\\")) emit("\\");  // a lone dollar, which must not join what follows the backslash
  copy();
  if (next_is("((")) return arithmetic('(', ')');
  if (next_is("[") && context_.dialect == Dialect::bash) return arithmetic('[', ']');
  if (next_is("(")) {
    copy();
    const Substitution::Accepts outer = std::exchange(context_.accepts, Substitution::Accepts::anything);
    command_list(true);
    context_.accepts = outer;
  } else if (next_is("'") && quotes == Quotes::none) {
    if (context_.dialect != Dialect::bash) unsure_ = true;
    quoted(Quotes::ansi, 1);
  }
}

void Scanner::parameter(Quotes quotes) {
  const Level level(*this);
  const bool outer = std::exchange(context_.in_parameter, true);
  copy(2);
  while (!done() && peek() != '}') {
    if (next_is("'") && quotes != Quotes::none) unsure_ = true;
    if (next_is("\"")) {
      quoted(Quotes::double_quote, 1);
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

// Shells disagree about backslashes between backticks, so backticks that contain a placeholder are rewritten
// as $(...).
void Scanner::backticks(Quotes quotes) {
  const std::string_view escapable = quotes == Quotes::double_quote ? "$`\\\"" : "$`\\";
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

void Scanner::record_unquoted_braces() {
  if (!next_is("{") || context_.in_parameter) return;
  const std::size_t close = source_.find_first_of("{}", at_ + 1);
  if (close == std::string_view::npos || source_[close] != '}') return;
  const bool names_descriptor = is_one_of(peek(close - at_ + 1), "<>");  // as in `exec {log}>file`
  if (!names_descriptor) script_.unquoted_braces += source_.substr(at_, close + 1 - at_);
}

bool Scanner::substitution(Quotes quotes) {
  // Quoted text is often a script for another shell, so its ${...} stays as typed too.
  const bool is_literal = quotes == Quotes::single_quote || quotes == Quotes::ansi;
  if (is_literal && source_.substr(0, at_).ends_with('$')) return false;
  const std::optional<Placeholder> placeholder = placeholder_at(at_);
  if (!placeholder) {
    if (quotes == Quotes::none) record_unquoted_braces();
    return false;
  }
  const std::size_t end = source_.find('}', at_) + 1;
  word_substitutions_.push_back(script_.pieces.size() - 1);
  script_.pieces.back().substitution = Substitution{
      .placeholder = *placeholder,
      .quotes = quotes,
      .accepts = unsure_ ? std::max(context_.accepts, Substitution::Accepts::plain_words) : context_.accepts,
      .needs_quotes =
          quotes == Quotes::ansi || (quotes != Quotes::single_quote && merges_with_neighbours(end)),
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

void Scanner::here_operator() {
  HereDocument document{.strips_tabs = next_is("<<-")};
  copy(document.strips_tabs ? 3 : 2);
  while (is_one_of(peek(), " \t")) copy();
  document.piece = script_.pieces.size();
  script_.pieces.emplace_back();
  for (char quote = '\0'; !done() && (quote != '\0' || !is_one_of(peek(), " \t\n;&|()<>")); copy()) {
    if (quote == '\0' ? is_one_of(peek(), "'\"") : peek() == quote) {
      quote = quote == '\0' ? peek() : '\0';
      document.is_quoted = true;
      continue;
    }
    if (quote == '\0' && peek() == '\\') {
      document.is_quoted = true;
      copy();
    }
    document.delimiter += peek();
  }
  script_.pieces.emplace_back();
  pending_.push_back(std::move(document));
}

// Moves past the line that ends the document.
std::string_view Scanner::here_body(const HereDocument& document) {
  const std::size_t start = at_;
  bool continued = false;
  while (!done()) {
    const std::size_t line_start = at_;
    std::string_view line = source_.substr(at_, source_.find('\n', at_) - at_);
    at_ = std::min(source_.size(), at_ + line.size() + 1);
    while (document.strips_tabs && line.starts_with('\t')) line.remove_prefix(1);
    if (!continued && line == document.delimiter) return source_.substr(start, line_start - start);
    continued = !document.is_quoted && continues_on_next_line(line);
  }
  return source_.substr(start);
}

void Scanner::here_document(const HereDocument& document) {
  const std::size_t start = at_;
  const std::string_view body = here_body(document);
  const std::string_view typed = source_.substr(start, at_ - start);
  Context context = context_;
  context.in_here_document = true;
  Script inner = Scanner(body, context).here_text(document.is_quoted);
  script_.has_pipeline = script_.has_pipeline || inner.has_pipeline;
  if (inner.placeholder_count == 0) return emit(typed);
  splice(std::move(inner));
  if (!document.is_quoted) return emit(typed.substr(body.size()));

  // A quoted document expands no variable, so it becomes an unquoted one with its own text escaped.
  if (unused_delimiter_.empty()) unused_delimiter_ = delimiter_absent_from(source_);
  script_.pieces[document.piece].shell_text = unused_delimiter_;
  if (typed.size() > body.size()) emit(unused_delimiter_ + '\n');
}

Script Scanner::here_text(bool is_quoted) && {
  while (!done()) {
    if (!is_quoted) {
      step(Quotes::here_document);
    } else if (next_is("${")) {
      emit("\\");
      copy(2);
    } else if (!substitution(Quotes::here_document)) {
      if (is_one_of(peek(), "$`\\")) emit("\\");
      copy();
    }
  }
  return std::move(script_);
}

}  // namespace

Script scan_script(std::string_view command, std::span<const std::string> columns, Dialect dialect) {
  return Scanner(command, {columns, dialect}).commands();
}

}  // namespace fanfold::detail
