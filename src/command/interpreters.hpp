#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace fanfold::detail {

/// A word as a program gets it, and the name that it has in messages and journals.
struct Argument {
  std::string text;
  std::string name;
};

/// The code that an interpreter is given.
struct InterpretedCode {
  std::vector<Argument> scripts;
  /// As after `sh -c`.
  std::optional<std::string> shell_line;
};

/// None unless `program`, without its folder and version, is a common interpreter.
std::optional<InterpretedCode> code_given_to(std::string_view program, std::span<const Argument> arguments);

}  // namespace fanfold::detail
