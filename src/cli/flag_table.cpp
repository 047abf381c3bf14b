#include "cli/flag_table.hpp"

#include <unistd.h>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "cli/gnu_flags.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {
namespace {

using Entries = std::vector<Subcommand::Entry>;

std::string take_first(std::span<const std::string>& arguments) {
  std::string first = arguments.front();
  arguments = arguments.subspan(1);
  return first;
}

/// Splits "--jobs=2" or "-kj2". Returns whether the last flag still lacks its value.
bool split_flags(const std::string& word, const FlagLookup& takes_value, std::vector<std::string>& flags) {
  const auto add = [&](const std::string& flag) {
    const std::optional<bool> has_value = takes_value(flag);
    if (!has_value) refuse_flag(flag);
    flags.push_back(flag);
    return *has_value;
  };
  if (word.starts_with("--")) {
    const std::size_t equals = word.find('=');
    const bool has_value = add(word.substr(0, equals));
    if (equals == std::string::npos) return has_value;
    if (!has_value) throw InvalidInput(flags.back() + " takes no value");
    flags.push_back(word.substr(equals + 1));
    return false;
  }
  for (std::size_t at = 1; at < word.size(); ++at) {
    if (!add({'-', word[at]})) continue;
    if (at + 1 == word.size()) return true;
    flags.push_back(word.substr(at + 1));
    break;
  }
  return false;
}

bool asks_for_help(const std::string& word) { return word == "-h" || word == "--help"; }

std::size_t entry_named(const std::string& name, const Entries& entries, const Subcommand& subcommand) {
  std::vector<std::size_t> abbreviated;
  for (std::size_t at = 0; at < entries.size(); ++at) {
    if (fmt::format(",{},", entries[at].names).find(fmt::format(",{},", name)) != std::string::npos)
      return at;
    if (subcommand.abbreviations == Abbreviations::allowed && entries[at].names.starts_with(name))
      abbreviated.push_back(at);
  }
  if (abbreviated.size() > 1)
    subcommand.refuse(fmt::format("{} is the start of several flags", excerpt(name)));
  if (abbreviated.empty()) subcommand.refuse(fmt::format("there is no flag {}", excerpt(name)));
  return abbreviated.front();
}

void print_help(const Subcommand& subcommand, const Entries& entries) {
  std::string help = fmt::format("{}\nUsage: fanfold {} {}\n\nOptions:\n", subcommand.summary,
                                 subcommand.name, subcommand.usage);
  help += fmt::format("  {:28}{}\n", "-h,--help", "Print this help message and exit");
  for (const Subcommand::Entry& entry : entries) {
    if (!entry.help.empty())
      help += fmt::format("  {:28}{}\n", fmt::format("{} {}", entry.names, entry.value), entry.help);
  }
  write_all(STDOUT_FILENO, bytes_of(help += subcommand.footer), "write standard output");
}

}  // namespace

std::vector<std::string> take_flags(std::span<const std::string>& arguments, const FlagLookup& takes_value) {
  std::vector<std::string> flags;
  while (!arguments.empty() && arguments.front().starts_with('-') && arguments.front() != "-") {
    const std::string word = take_first(arguments);
    if (word == "--") break;
    if (!split_flags(word, takes_value, flags)) continue;
    if (arguments.empty()) throw InvalidInput(flags.back() + " needs a value");
    flags.push_back(take_first(arguments));
  }
  return flags;
}

bool Subcommand::parse(std::span<const std::string>& arguments, const Entries& entries,
                       FunctionRef<void(std::size_t, const std::string&)> take) {
  const std::vector<std::string> words = take_flags(arguments, [&](const std::string& flag) {
    return !asks_for_help(flag) && !entries[entry_named(flag, entries, *this)].value.empty();
  });
  given.resize(entries.size());
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (asks_for_help(*word)) return print_help(*this, entries), false;
    const std::string& flag = *word;
    const std::size_t entry = entry_named(flag, entries, *this);
    if (entries[entry].value.empty()) {
      take(entry, "");
    } else {
      const std::string& value = *++word;
      if (entries[entry].repeats == Repeats::no && !given[entry].empty())
        check_same_value(flag, given[entry], value);
      given[entry] = value;
      naming_value(flag, value, [&] { take(entry, value); });
    }
  }
  return true;
}

void Subcommand::refuse(std::string_view fault) const {
  throw InvalidInput(fmt::format("{}: see `fanfold {} --help`", fault, name));
}

void check_same_value(std::string_view name, const std::string& first, const std::string& second) {
  // The values are not shown, since one may be a URL with a password.
  if (first != second)
    throw InvalidInput(fmt::format("{} is given twice, but takes one value: leave one out", name));
}

void naming_value(std::string_view name, const std::string& value, FunctionRef<void()> take) {
  try {
    if (value.empty()) throw InvalidInput("the value is empty");
    take();
  } catch (const InvalidInput& error) {
    throw InvalidInput(fmt::format("{} {}: {}", name, excerpt(value), error.what()));
  }
}

}  // namespace fanfold::detail
