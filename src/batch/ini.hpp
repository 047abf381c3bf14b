#pragma once

#include <string>
#include <vector>

namespace fanfold::detail {

/// By default, Slurm takes no larger script.
inline constexpr std::size_t max_ini_bytes = 4U << 20U;
/// Once references or placeholders are filled in.
inline constexpr std::size_t max_filled_ini_bytes = 16U << 20U;

struct IniEntry {
  std::string section;
  std::string key;
  std::string value;
  std::size_t line = 0;
};

/// As Python's configparser reads it, with `%(key)s` filled in, but a lone `%` stands for itself. A section's
/// heading is an entry with no key. Throws `InvalidInput` with the line.
std::vector<IniEntry> parse_ini(std::string content, const std::string& name, const std::string& encoding);

[[noreturn]] void refuse_entry(const std::string& file, const IniEntry& entry, std::string_view cause);

}  // namespace fanfold::detail
