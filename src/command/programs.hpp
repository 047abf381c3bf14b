// Checks the program and the files that a command names, so that a mistake is reported once, before any task
// starts.
#pragma once

#include <string_view>

#include "command/invocation.hpp"
#include "command/shell/command_template.hpp"
#include "staging/sent_files.hpp"

namespace fanfold::detail {

/// Throws `InvalidInput` if the command starts with a name that the shell will not find.
void check_first_program(std::string_view typed, const CommandTemplate& command, const Shell& shell);

/// The relative path that the command starts with, such as ./simulate, or else empty.
std::string relative_program(std::string_view typed);

/// The files, other than the program, that the command names by relative paths but that are not in `sent`.
std::vector<std::string> unsent_files(const CommandTemplate& command, const SentFiles& sent);

}  // namespace fanfold::detail
