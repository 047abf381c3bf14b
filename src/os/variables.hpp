#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace fanfold::detail {

using Variables = std::map<std::string, std::string, std::less<>>;

/// Whether `join` reads this variable, which only the launcher may therefore set.
bool is_set_by_launcher(std::string_view name);

/// This process's own, but for those in the contract.
Variables inherited_variables();

/// Those of them that mean the same on another host.
Variables portable_variables();

/// What a process gets unless `environment` has it. `fair_threads` is its share of its host's cores.
Variables default_variables(const Variables& environment, unsigned fair_threads);

/// Where both have a name, `top` wins.
Variables overlaid(Variables base, Variables top);

/// NAME=VALUE each.
std::vector<std::string> assignments_of(const Variables& variables);

/// An empty value counts as none.
std::optional<std::string> value_in(const Variables& variables, std::string_view name);

}  // namespace fanfold::detail
