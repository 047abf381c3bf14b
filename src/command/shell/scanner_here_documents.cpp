#include <algorithm>

#include "command/shell/scanner.hpp"
#include "command/shell/words.hpp"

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

}  // namespace

void Scanner::here_operator() {
  HereDocument document{.strips_tabs = sees("<<-")};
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
    } else if (sees("${")) {
      emit("\\");
      copy(2);
    } else if (!substitution(Quotes::here_document)) {
      if (is_one_of(peek(), "$`\\")) emit("\\");
      copy();
    }
  }
  return std::move(script_);
}

}  // namespace fanfold::detail
