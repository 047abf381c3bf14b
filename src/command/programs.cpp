#include "command/programs.hpp"

#include "base/program.hpp"
#include "command/words.hpp"

namespace fanfold::detail {
namespace {

/// The word as a program gets it, if that is the same in every task.
std::optional<std::string> fixed_word(std::string_view typed) {
  std::optional<std::vector<std::string>> words = plain_words(typed);
  if (!words || words->size() != 1 || typed.find('{') != std::string_view::npos) return std::nullopt;
  return std::move(words->front());
}

}  // namespace

void check_first_program(std::string_view typed, const CommandTemplate& command, const Shell& shell) {
  if (command.commands().empty() || shell.reads_startup_file()) return;
  const std::string& first = command.commands().front().front();
  // After an assignment PATH may differ, "(" defines a function, and "||" expects the failure.
  if (!typed.starts_with(first) || typed.find("||") != std::string_view::npos) return;
  const std::size_t next = typed.find_first_not_of(" \t", first.size());
  if (next != std::string_view::npos && is_one_of(typed[next], "(<>")) return;
  const std::optional<std::string> name = fixed_word(first);
  if (name && !shell.defines(*name) && !find_program(*name)) refuse_program(*name);
}

}  // namespace fanfold::detail
