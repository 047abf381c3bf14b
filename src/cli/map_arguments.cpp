#include "cli/map_arguments.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "cli/gnu_flags.hpp"
#include "command/shell/words.hpp"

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
  if (!tasks.inputs.empty()) throw InvalidInput(fmt::format("{} excludes :::, :::: and -a", flag));
  if (request.command.empty()) throw InvalidInput(fmt::format("{} needs a command to run", flag));
}

/// The flag that a word after ::: or :::: spells, as in --seed=5, -o, -j4 or -ox.csv.
std::optional<std::string> flag_among_values(const std::string& word, const FlagLookup& takes_value) {
  if (!word.starts_with('-') || word.size() < 2 || is_listed(word, "-0 -h --help")) return std::nullopt;
  const std::string flag = word.substr(0, word.starts_with("--") ? word.find('=') : 2);
  const std::string_view rest = std::string_view(word).substr(flag.size());
  const bool fits = rest.empty() || word.starts_with("--") || (flag == "-j" && parse_number<int>(rest)) ||
                    (flag == "-o" && rest.find('.') != std::string_view::npos);
  return fits && takes_value(flag).has_value() ? std::optional(flag) : std::nullopt;
}

/// Whether a flag among the command's words is Fanfold's. Many programs have a --seed or a -o of their own.
bool has_strayed(const std::string& flag, std::string_view value, const std::set<std::string>& given) {
  if (flag == "--fold") return is_listed(value, "sum mean min max") || value.starts_with("hist:");
  constexpr std::string_view telling =
      "--until-stderr --min-tasks --run-dir --joblog --keep-order --colsep --task-dirs --no-spot-check";
  return is_listed(flag, telling) && !given.contains(flag) && value.find('{') == std::string_view::npos;
}

[[noreturn]] void refuse_misplaced(std::string_view flag, std::string_view meaning) {
  throw InvalidInput(fmt::format(
      "{0} comes after the command, where it would be {1}: put Fanfold's flags before the command, or "
      "put -- there if {0} is meant as {1}",
      flag, meaning));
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

void refuse_misplaced_flags(std::span<const std::string> own_words, std::span<const std::string> operands,
                            const FlagLookup& takes_value) {
  std::set<std::string> given;
  for (const std::string& word : own_words) given.insert(word.substr(0, word.find('=')));
  if (given.contains("--")) return;

  auto word = operands.begin();
  for (; word != operands.end() && !word->starts_with(":::"); ++word) {
    const std::string flag = word->substr(0, word->find('='));
    const bool value_follows = flag == *word && std::next(word) != operands.end();
    const std::string value = value_follows ? *std::next(word) : word->substr(word->find('=') + 1);
    if (has_strayed(flag, value, given)) refuse_misplaced(flag, "part of the command");
  }
  for (; word != operands.end(); ++word) {
    if (const auto flag = flag_among_values(*word, takes_value)) refuse_misplaced(*flag, "input");
  }
}

}  // namespace fanfold::detail
