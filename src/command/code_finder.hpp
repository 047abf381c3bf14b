#pragma once

#include <string>
#include <vector>

#include "command/command_template.hpp"
#include "command/shell.hpp"
#include "journal/identity.hpp"

namespace fanfold::detail {

/// The code that a command names: programs, interpreters' scripts, and the exported functions that it calls.
std::vector<Ingredient> code_ingredients(std::string_view typed, const CommandTemplate& command,
                                         const Shell& shell);

}  // namespace fanfold::detail
