#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.hpp"

// The flags of a subcommand that stops reading at its first other word, since the rest is a command of the
// user's.
namespace fanfold::detail {

/// Whether a flag takes a value, or none if there is no such flag.
using FlagLookup = std::function<std::optional<bool>(const std::string& flag)>;

/// Takes the leading flags off `arguments`, since those after the command's first word are the command's
/// own. In the result each flag and each value is a word by itself.
std::vector<std::string> take_flags(std::span<const std::string>& arguments, const FlagLookup& takes_value);

/// Whether a flag may be given again with another value.
enum class Repeats : bool { no, yes };

template <class Request>
struct Flag {
  /// Several are separated by commas.
  std::string_view names;
  /// Empty if it takes none.
  std::string_view value;
  /// Empty for one that the help leaves out.
  std::string_view help;
  std::function<void(Request&, const std::string&)> take;
  Repeats repeats = Repeats::no;
};

enum class Abbreviations : bool { refused, allowed };

struct Subcommand {
  struct Entry {
    std::string_view names, value, help;
    Repeats repeats;
  };

  /// Takes the leading flags off `arguments`. False if it has printed the help instead.
  bool parse(std::span<const std::string>& arguments, const std::vector<Entry>& entries,
             FunctionRef<void(std::size_t entry, const std::string& value)> take);
  [[noreturn]] void refuse(std::string_view fault) const;

  std::string_view name, summary, usage, footer;
  Abbreviations abbreviations = Abbreviations::refused;
  /// Each entry's value so far, over all calls of `parse`. Empty if it has not been given.
  std::vector<std::string> given;
};

template <class Request>
struct FlagTable : Subcommand {
  bool parse(std::span<const std::string>& arguments, Request& request) {
    std::vector<Entry> entries;
    entries.reserve(flags.size());
    for (const Flag<Request>& flag : flags)
      entries.push_back({flag.names, flag.value, flag.help, flag.repeats});
    return Subcommand::parse(arguments, entries, [&](std::size_t entry, const std::string& value) {
      flags[entry].take(request, value);
    });
  }

  std::vector<Flag<Request>> flags;
};

/// Throws `InvalidInput` if a flag that takes one value has been given two.
void check_same_value(std::string_view name, const std::string& first, const std::string& second);

/// Refuses an empty value, and puts the name and the value before any `InvalidInput` of `take`.
void naming_value(std::string_view name, const std::string& value, FunctionRef<void()> take);

}  // namespace fanfold::detail
