#pragma once

#include <string>

namespace fanfold::detail {

/// With stars in place of a Redis URL's password, and of the value in `FANFOLD_KEY=VALUE`.
std::string without_secrets(std::string words);

/// Blanks those secrets, and the values of `--env`, where `ps` reads them. The process's forks would show
/// them too.
void hide_secrets(int argc, char** argv);

}  // namespace fanfold::detail
