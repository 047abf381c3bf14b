// Keeps Redis passwords and job keys out of messages and process listings.
#pragma once

#include <string>

namespace fanfold::detail {

/// With stars in place of a Redis URL's password, and of the value in `FANFOLD_KEY=VALUE`.
std::string without_secrets(std::string words);

/// Overwrites those secrets, and the values of `--env`, in the memory from which `ps` reads the command line.
/// Forks of this process would otherwise show them too.
void hide_secrets(int argc, char** argv);

}  // namespace fanfold::detail
