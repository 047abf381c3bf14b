#include "cli/flag_table.hpp"

#include <unistd.h>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "cli/map_arguments.hpp"

namespace fanfold::detail {
namespace {

using Entries = std::vector<Subcommand::Entry>;

bool asks_for_help(const std::string& word) { return word == "-h" || word == "--help"; }

std::size_t entry_named(const std::string& name, const Entries& entries, const Subcommand& subcommand) {
  std::vector<std::size_t> abbreviated;
  for (std::size_t at = 0; at < entries.size(); ++at) {
    if (text(",{},", entries[at].names).find(text(",{},", name)) != std::string::npos) return at;
    if (subcommand.abbreviations == Abbreviations::allowed && entries[at].names.starts_with(name))
      abbreviated.push_back(at);
  }
  if (abbreviated.size() > 1) subcommand.refuse(text("{} is the start of several flags", excerpt(name)));
  if (abbreviated.empty()) subcommand.refuse(text("there is no flag {}", excerpt(name)));
  return abbreviated.front();
}

void print_help(const Subcommand& subcommand, const Entries& entries) {
  std::string help =
      text("{}\nUsage: fanfold {} {}\n\nOptions:\n", subcommand.summary, subcommand.name, subcommand.usage);
  help += text("  {:28}{}\n", "-h,--help", "Print this help message and exit");
  for (const Subcommand::Entry& entry : entries) {
    if (!entry.help.empty()) help += text("  {:28}{}\n", text("{} {}", entry.names, entry.value), entry.help);
  }
  write_all(STDOUT_FILENO, bytes_of(help += subcommand.footer), "write standard output");
}

}  // namespace

bool Subcommand::parse(std::span<const std::string>& arguments, const Entries& entries,
                       FunctionRef<void(std::size_t, const std::string&)> take) const {
  const std::vector<std::string> words = take_flags(arguments, [&](const std::string& flag) {
    return !asks_for_help(flag) && !entries[entry_named(flag, entries, *this)].value.empty();
  });
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (asks_for_help(*word)) return print_help(*this, entries), false;
    const std::string& flag = *word;
    const std::size_t entry = entry_named(flag, entries, *this);
    if (entries[entry].value.empty()) {
      take(entry, "");
    } else {
      const std::string& value = *++word;
      naming_value(flag, value, [&] { take(entry, value); });
    }
  }
  return true;
}

void Subcommand::refuse(std::string_view fault) const {
  throw InvalidInput(text("{}: see `fanfold {} --help`", fault, name));
}

void naming_value(std::string_view name, const std::string& value, FunctionRef<void()> take) {
  try {
    if (value.empty()) throw InvalidInput("the value is empty");
    take();
  } catch (const InvalidInput& error) {
    throw InvalidInput(text("{} {}: {}", name, excerpt(value), error.what()));
  }
}

}  // namespace fanfold::detail
