#include "cli/command_line.hpp"

#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "fanfold/error.hpp"
#include "transport/secrets.hpp"

namespace fanfold::detail {
namespace {

struct HelpFormatter : CLI::Formatter {
  std::string make_usage(const CLI::App* app, std::string name) const override {
    return usage.empty() ? Formatter::make_usage(app, name) : fmt::format("Usage: {} {}\n", name, usage);
  }
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_type_size() == 0 || option->get_positional() ? "" : " " + option->get_type_name();
  }

  std::string usage;
};

}  // namespace

void CommandLine::describe(const std::string& usage, const std::string& footer) {
  static_cast<HelpFormatter&>(*app_.get_formatter()).usage = usage;
  app_.footer(footer);
}

void CommandLine::section(const char* title) { app_.option_defaults()->group(title); }

void CommandLine::flag(const char* names, bool& target, const char* help, bool value) {
  const auto set = [&target, value] { target = value; };
  app_.add_flag_callback(names, set, help);
}

void CommandLine::option(const char* names, const char* type, const char* help,
                         std::function<void(Text)> take, Repeats repeats) {
  const std::string_view all = names;
  const auto take_each = [take = std::move(take), repeats,
                          name = all.substr(0, all.find(','))](const auto& values) {
    for (Text value : values) {
      // The values are not shown, since a value may be a URL with a password.
      if (repeats == Repeats::no && value != values.front())
        throw InvalidInput(fmt::format("{} is given twice, but takes one value: leave one out", name));
      naming_value(name, value, [&] { take(value); });
    }
    return true;
  };
  CLI::Option* option = app_.add_option(names, CLI::callback_t(take_each), help)->type_name(type)->take_all();
  if (*help == '\0') option->group("");
}

void CommandLine::list(const char* names, const char* type, const char* help,
                       std::vector<std::string>& target) {
  const auto append = [&target](Text value) { target.push_back(value); };
  option(names, type, help, append, Repeats::yes);
}

void CommandLine::positional(const char* name, const char* help, std::string& target, bool is_required) {
  app_.add_option(name, target, help)->required(is_required);
}

void CommandLine::needs(const char* flag, const char* other) { app_.get_option(flag)->needs(other); }

void CommandLine::excludes(const char* flag, std::initializer_list<const char*> others) {
  for (const char* other : others) app_.get_option(flag)->excludes(other);
}

bool CommandLine::has_flag(Text flag) const { return app_.get_option_no_throw(flag) != nullptr; }

/// Returns whether the flag takes a value.
bool CommandLine::keep_flag(std::string flag) {
  if (allows_abbreviations && !has_flag(flag)) {
    const std::vector<CLI::Option*> matches = app_.get_options([&](CLI::Option* option) {
      return option != app_.get_help_ptr() && ("--" + option->get_single_name()).starts_with(flag);
    });
    if (matches.size() > 1) refuse(fmt::format("{} is the start of several flags", excerpt(flag)));
    if (!matches.empty()) flag = "--" + matches.front()->get_single_name();
  }
  if (!has_flag(flag) && on_unknown_flag != nullptr) on_unknown_flag(flag);
  if (!has_flag(flag)) refuse(fmt::format("there is no flag {}", excerpt(flag)));
  return app_.get_option(words_.emplace_back(std::move(flag)))->get_items_expected_min() > 0;
}

// The flags are split into words by hand, for what CLI11 cannot express:
//  - `--run-dir= COMMAND` has an empty value, where CLI11 would take the command's first word as the value;
//  - `--tag=1` and an unknown flag such as `-5` are errors, and not a true value or the command's start;
//  - dmlc-submit accepts abbreviated flags;
//  - a batch job's stored fingerprint holds the flags as typed, and CLI11 forgets which spelling was used.
Arguments CommandLine::take_flags(Arguments arguments) {
  auto next = arguments.begin();
  while (next != arguments.end() && next->starts_with('-') && *next != "-") {
    Text word = *next++;
    if (word == "--") break;
    const bool is_long = word.starts_with("--");
    std::size_t end = is_long ? std::min(word.find('='), word.size()) : 2;
    bool takes_value = keep_flag(word.substr(0, end));
    while (!is_long && !takes_value && end < word.size())
      takes_value = keep_flag({'-', word[end++]});  // -kj2
    if (end < word.size()) {
      if (!takes_value) throw InvalidInput(words_.back() + " takes no value");
      words_.push_back(word.substr(is_long ? end + 1 : end));
    } else if (takes_value) {
      if (next == arguments.end()) throw InvalidInput(words_.back() + " needs a value");
      words_.push_back(*next++);
    }
  }
  return {next, arguments.end()};
}

void CommandLine::parse(Arguments more) {
  words_.insert(words_.end(), more.begin(), more.end());
  app_.get_parent()->parse(std::vector(words_.rbegin(), words_.rend()));
}

void CommandLine::refuse(std::string_view fault) const {
  throw InvalidInput(fmt::format("{}: see `fanfold {} --help`", fault, app_.get_name()));
}

int run_subcommand(std::span<const Subcommand> subcommands, const char* summary, const char* footer,
                   Arguments arguments) {
  CLI::App app(summary, "fanfold");
  app.formatter(std::make_shared<HelpFormatter>())->footer(footer);
  app.set_version_flag("--version", "fanfold " FANFOLD_VERSION, "Print the version");
  std::optional<CommandLine> line;
  try {
    // Only the subcommand that is run declares its flags, so that the command starts quickly.
    for (auto word = arguments.begin(); word != arguments.end(); ++word) {
      const auto chosen = std::ranges::find(subcommands, *word, &Subcommand::name);
      if (chosen == subcommands.end()) continue;
      line.emplace(*app.add_subcommand(chosen->name, chosen->summary),
                   Arguments(arguments.begin(), word + 1));
      return chosen->run(*line, {word + 1, arguments.end()});
    }
    for (const Subcommand& each : subcommands) app.add_subcommand(each.name, each.summary);
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    return print_output(app.help());
  } catch (const CLI::CallForVersion& version) {
    return print_output(fmt::format("{}\n", version.what()));
  } catch (const CLI::ParseError& error) {
    if (line) line->refuse(without_secrets(error.what()));
    throw InvalidInput(without_secrets(error.what()) + ": see `fanfold --help`");
  }
  throw InvalidInput("give a subcommand, such as map or launch: see `fanfold --help`");
}

void naming_value(std::string_view name, Text value, FunctionRef<void()> take) {
  try {
    if (value.empty()) throw InvalidInput("the value is empty");
    take();
  } catch (const InvalidInput& error) {
    throw InvalidInput(fmt::format("{} {}: {}", name, excerpt(value), error.what()));
  }
}

int print_output(std::string_view content) {
  write_all(STDOUT_FILENO, bytes_of(content), "write standard output");
  return 0;
}

}  // namespace fanfold::detail
