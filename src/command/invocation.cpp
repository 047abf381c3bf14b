#include "command/invocation.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/settings.hpp"
#include "command/shell/words.hpp"

namespace fanfold::detail {
namespace {

constexpr std::string_view keywords_and_builtins =
    "! . : [ [[ ]] { } alias bg bind break builtin caller case cd chdir command compgen complete compopt "
    "continue coproc declare dirs disown do done echo elif else enable esac eval exec exit export false fc "
    "fg fi for function getopts hash help history if in jobs kill let local logout mapfile popd printf "
    "pushd pwd read readarray readonly return select set shift shopt source suspend test then time times "
    "trap true type typeset ulimit umask unalias unset until wait while";

bool is_ordinary(char character) {
  return is_name_character(character) || is_one_of(character, "+,-./:=@%") ||
         static_cast<unsigned char>(character) >= 0x80;
}

// Moves the quoted text at the start of `line` to the word, unless the shell would change it.
bool take_quoted(std::string_view& line, std::string& word) {
  const std::size_t close = line.find(line.front(), 1);
  if (close == std::string_view::npos) return false;
  const std::string_view content = line.substr(1, close - 1);
  if (line.front() == '"' && content.find_first_of("$`\\") != std::string_view::npos) return false;
  word += content;
  line.remove_prefix(close + 1);
  return true;
}

Shell usual_shell() {
  for (const char* name : {"bash", "/bin/bash"}) {
    if (const auto path = find_program(name)) return {*path, Dialect::bash};
  }
  return {"/bin/sh", Dialect::posix};
}

}  // namespace

std::optional<std::vector<std::string>> plain_words(std::string_view line) {
  std::vector<std::string> words;
  bool in_word = false;
  while (!line.empty()) {
    const char next = line.front();
    const bool is_blank = next == ' ' || next == '\t';
    if (!is_blank && !in_word) words.emplace_back();
    in_word = !is_blank;
    if (next == '\'' || next == '"') {
      if (!take_quoted(line, words.back())) return std::nullopt;
      continue;
    }
    if (!is_blank && !is_ordinary(next)) return std::nullopt;
    if (!is_blank) words.back() += next;
    line.remove_prefix(1);
  }
  return words;
}

std::map<std::string, std::string> exported_functions() {
  constexpr std::string_view prefix = "BASH_FUNC_";
  std::map<std::string, std::string> functions;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view entry = *variable;
    const std::size_t equals = entry.find('=');
    if (!entry.starts_with(prefix) || equals == std::string_view::npos || equals < prefix.size() + 2)
      continue;
    // The name ends in "%%", or in "()" on some distributions.
    functions.emplace(entry.substr(prefix.size(), equals - prefix.size() - 2), entry.substr(equals + 1));
  }
  return functions;
}

Shell::Shell() : Shell(usual_shell()) {}

Shell::Shell(std::string path, Dialect dialect)
    : path_(std::move(path)),
      dialect_(dialect),
      functions_(exported_functions()),
      reads_startup_file_(dialect == Dialect::bash && setting("BASH_ENV")) {}

bool Shell::defines(const std::string& name) const {
  return is_listed(name, keywords_and_builtins) || functions_.contains(name);
}

bool Shell::may_run_pipeline(std::string_view line) const {
  const auto has_bar = [](std::string_view code) { return code.find('|') != std::string_view::npos; };
  return has_bar(line) || (may_call_function(line) && std::ranges::any_of(functions_, [&](const auto& each) {
                             return has_bar(each.second);
                           }));
}

bool Shell::may_run_list(std::string_view line) const {
  return line.find_first_of(";\n(`") != std::string_view::npos || may_call_function(line);
}

bool Shell::may_call_function(std::string_view line) const {
  return std::ranges::any_of(
      functions_, [&](const auto& function) { return line.find(function.first) != std::string_view::npos; });
}

Invocation Shell::through_shell(const std::string& line) const {
  // The shell would take a leading sign for the start of an option.
  const bool looks_like_option = line.starts_with('-') || line.starts_with('+');
  return {path_, {path_, "-c", looks_like_option ? " " + line : line}};
}

std::optional<Invocation> Shell::direct(std::string_view line) {
  if (reads_startup_file_) return std::nullopt;
  std::optional<std::vector<std::string>> words = plain_words(line);
  if (!words || words->empty()) return std::nullopt;
  if (words->front() != last_name_) {
    last_name_ = words->front();
    const bool needs_shell = is_assignment(last_name_) || defines(last_name_);
    last_program_ = needs_shell ? std::nullopt : find_program(last_name_);
  }
  if (!last_program_) return std::nullopt;
  return Invocation{*last_program_, std::move(*words)};
}

}  // namespace fanfold::detail
