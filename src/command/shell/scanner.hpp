#pragma once

#include <string>
#include <vector>

#include "command/shell/script.hpp"

namespace fanfold::detail {

class Grammar;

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

  /// Counts a construct that may hold others, for as long as it is scanned.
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
  bool sees(std::string_view expected) const { return source_.substr(at_).starts_with(expected); }
  void emit(std::string_view shell_text) { script_.pieces.back().shell_text += shell_text; }
  void copy(std::size_t count = 1);
  void splice(Script inner);

  // scanner.cpp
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

  // scanner_holes.cpp
  std::optional<Placeholder> placeholder_at(std::size_t open) const;
  bool merges_with_neighbours(std::size_t end) const;
  void note_unquoted_braces();
  bool substitution(Quotes quotes);

  // scanner_here_documents.cpp
  void here_operator();
  std::string_view here_body(const HereDocument& document);
  void here_document(const HereDocument& document);
  Script here_text(bool is_quoted) &&;

  std::string_view source_;
  Context context_;
  // What lies ahead is kept, since a search from each word would take quadratic time.
  std::size_t last_perl_end_;
  std::size_t subscript_end_ = 0;
  std::string unused_delimiter_;
  std::size_t at_ = 0;
  Script script_;
  std::vector<std::size_t> word_substitutions_;
  std::optional<std::size_t> command_start_;
  /// Their bodies start after the next newline.
  std::vector<HereDocument> pending_;
  /// Set at a construct that shells read in different ways, after which no quoting can be trusted.
  bool unsure_ = false;
};

}  // namespace fanfold::detail
