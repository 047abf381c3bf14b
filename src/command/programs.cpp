#include "command/programs.hpp"

#include <algorithm>
#include <filesystem>

#include "command/shell/words.hpp"
#include "os/program.hpp"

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

std::string relative_program(std::string_view typed) {
  const std::string_view first = typed.substr(0, typed.find_first_of(" \t\n;|&"));
  const bool is_relative =
      first.find('/') != std::string_view::npos && !first.starts_with('/') && is_name_with(first, "./-+@,");
  return is_relative ? std::string(first) : "";
}

std::vector<std::string> unsent_files(const CommandTemplate& command, const SentFiles& sent) {
  std::vector<std::string> left;
  for (const std::vector<std::string>& words : command.commands()) {
    for (const std::string& typed : words) {
      const std::filesystem::path path =
          std::filesystem::path(fixed_word(typed).value_or("")).lexically_normal();
      std::error_code ignored;
      const bool is_first = &typed == &command.commands().front().front();
      if (is_first || path.is_absolute() || !std::filesystem::is_regular_file(path, ignored)) continue;
      if (std::ranges::find(sent.files, path.string(), &SentFile::path) == sent.files.end())
        left.push_back(path);
    }
  }
  return left;
}

}  // namespace fanfold::detail
