#include "cli/map_arguments.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "cli/gnu_flags.hpp"
#include "command/words.hpp"

namespace fanfold::detail {
namespace {

void check_sources(const MapRequest& request) {
  const TaskOptions& tasks = request.tasks;
  const auto is_standard_input = [](const Input& input) { return input.path == "-"; };
  if (std::count_if(tasks.inputs.begin(), tasks.inputs.end(), is_standard_input) > 1) {
    throw InvalidInput("standard input can be only one of the sources");
  }
  if (!tasks.count && !tasks.task_file) return;
  const std::string_view flag = tasks.count ? "--count" : "--tasks";
  if (!tasks.inputs.empty()) throw InvalidInput(text("{} excludes :::, :::: and -a", flag));
  if (request.command.empty()) throw InvalidInput(text("{} needs a command to run", flag));
}

}  // namespace

void read_operands(std::span<const std::string> operands, MapRequest& request) {
  std::vector<std::string> command;
  std::vector<Input>& inputs = request.tasks.inputs;
  std::string_view marker;
  for (const std::string& word : operands) {
    if (word == ":::+" || word == "::::+") refuse_flag(word);
    if (word == ":::" || word == "::::") {
      marker = word;
      if (marker == ":::") inputs.emplace_back();
    } else if (marker == ":::") {
      inputs.back().words.push_back(word);
    } else if (marker == "::::") {
      inputs.push_back({.path = word});
    } else {
      command.push_back(word);
    }
  }
  if (!operands.empty() && operands.back() == "::::") throw InvalidInput(":::: needs a file");
  request.command = joined(command);
  check_sources(request);
}

std::vector<std::string> misplaced_flags(std::span<const std::string> own_words,
                                         std::span<const std::string> operands,
                                         const FlagLookup& takes_value) {
  // Many programs have a --seed or a --threads of their own.
  constexpr std::string_view telling =
      "--fold --until-stderr --min-tasks --run-dir --joblog --keep-order --colsep --task-dirs";
  std::set<std::string> settled{"--help"};
  for (const std::string& word : own_words) settled.insert(word.substr(0, word.find('=')));
  if (settled.contains("--")) return {};

  std::vector<std::string> warnings;
  bool in_command = true;
  for (auto word = operands.begin(); word != operands.end(); ++word) {
    if (word->starts_with(":::")) in_command = false;
    const std::string flag = word->substr(0, word->find('='));
    if (!flag.starts_with("--") || !takes_value(flag).has_value()) continue;
    const std::string& value = flag == *word && std::next(word) != operands.end() ? *std::next(word) : *word;
    if (in_command && (!is_listed(flag, telling) || value.find('{') != std::string::npos)) continue;
    if (!settled.insert(flag).second) continue;
    warnings.push_back(
        text("{} is taken as {}. Put Fanfold's flags before the command, or -- there if this is meant", flag,
             in_command ? "part of the command" : "input"));
  }
  return warnings;
}

}  // namespace fanfold::detail
