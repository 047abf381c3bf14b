#pragma once

#include <string_view>

#include "command/command_template.hpp"
#include "command/shell.hpp"

namespace fanfold::detail {

/// Throws `InvalidInput` if the command starts with a name that the shell will not find.
void check_first_program(std::string_view typed, const CommandTemplate& command, const Shell& shell);

}  // namespace fanfold::detail
