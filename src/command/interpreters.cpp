#include "command/interpreters.hpp"

#include <algorithm>
#include <array>

#include "command/words.hpp"

namespace fanfold::detail {
namespace {

/// Each field is a list with spaces between its words.
struct Interpreter {
  std::string_view names;
  /// The flags whose value is a script.
  std::string_view script_flags;
  /// The flags that take any other value.
  std::string_view value_flags;
  /// The flags after which no operand is a script.
  std::string_view inline_flags;
  /// Whether the first operand is a script. A later one may be a file that the run writes.
  bool takes_operand = true;
};

constexpr std::string_view shells = "sh bash dash zsh ksh";

constexpr std::array interpreters{
    Interpreter{shells, "", "-o -O", "-c"},
    Interpreter{"source . tclsh luajit", "", "", ""},
    Interpreter{"python pypy ipython", "", "-W -X", "-c -m"},
    Interpreter{"perl", "", "-I -M -m", "-e -E"},
    Interpreter{"ruby node", "", "-I -r --require", "-e"},
    Interpreter{"julia", "", "-L --load -t --threads -p --procs -J --sysimage", "-e -E"},
    Interpreter{"Rscript lua", "", "-l", "-e"},
    Interpreter{"php", "-f", "-c -d", "-r"},
    Interpreter{"octave octave-cli", "", "-p --path", "--eval"},
    Interpreter{"gnuplot", "-c", "-e", ""},
    Interpreter{"java", "-jar", "-cp -classpath --class-path", ""},
    Interpreter{"awk gawk mawk nawk", "-f --file", "-F -v", "", false},
    Interpreter{"sed R", "-f --file", "-e", "", false},
    Interpreter{"jq", "-f --from-file", "", "", false},
};

struct Flag {
  std::string name;
  std::optional<std::string> value;
};

/// Of a word such as `--file=x`, `-fx` or `-nf`, the flag that matters.
Flag flag_in(const std::string& word, const Interpreter& interpreter) {
  const auto matters = [&](std::string_view flag) {
    return is_listed(flag, interpreter.script_flags) || is_listed(flag, interpreter.value_flags) ||
           is_listed(flag, interpreter.inline_flags);
  };
  const auto from = [&](std::size_t at) {
    return at < word.size() ? std::optional(word.substr(at)) : std::nullopt;
  };
  if (matters(word)) return {word, std::nullopt};
  if (word.starts_with("--")) {
    const std::size_t equals = std::min(word.find('='), word.size());
    return {word.substr(0, equals), from(equals + 1)};
  }
  for (std::size_t at = 1; at < word.size(); ++at) {
    if (const std::string flag{'-', word[at]}; matters(flag)) return {flag, from(at + 1)};
  }
  return {word, std::nullopt};
}

InterpretedCode read_arguments(const Interpreter& interpreter, std::span<const Argument> arguments) {
  InterpretedCode code;
  bool is_inline = false;
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    if (!word->text.starts_with('-')) {
      if (is_inline && interpreter.names == shells) code.shell_line = word->text;
      if (!is_inline && interpreter.takes_operand && code.scripts.empty()) code.scripts.push_back(*word);
      break;
    }
    const Flag flag = flag_in(word->text, interpreter);
    is_inline |= is_listed(flag.name, interpreter.inline_flags);
    const bool names_script = is_listed(flag.name, interpreter.script_flags);
    if (!names_script && !is_listed(flag.name, interpreter.value_flags)) continue;
    if (!flag.value && ++word == arguments.end()) break;
    if (names_script) code.scripts.push_back(flag.value ? Argument{*flag.value, *flag.value} : *word);
  }
  return code;
}

}  // namespace

std::optional<InterpretedCode> code_given_to(std::string_view program, std::span<const Argument> arguments) {
  for (const Interpreter& interpreter : interpreters) {
    if (is_listed(program, interpreter.names)) return read_arguments(interpreter, arguments);
  }
  return std::nullopt;
}

}  // namespace fanfold::detail
