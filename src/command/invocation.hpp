// Decides how to start a command line: directly if it is only a program and its arguments, which saves
// starting a shell for each task, and otherwise through the shell.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "command/shell/script.hpp"
#include "os/program.hpp"

namespace fanfold::detail {

/// The words of a line that has no shell syntax beyond blanks and plain quotes.
std::optional<std::vector<std::string>> plain_words(std::string_view line);

/// The bash functions in the environment, by name.
std::map<std::string, std::string> exported_functions();

/// The shell that runs the commands, with the functions and the start-up file that the environment gives it.
class Shell {
 public:
  /// Bash, or sh if there is none.
  Shell();
  Shell(std::string path, Dialect dialect);

  Dialect dialect() const { return dialect_; }
  /// Whether the name means a keyword, a builtin or an exported function.
  bool defines(const std::string& name) const;
  /// Whether a start-up file may give any name a meaning.
  bool reads_startup_file() const { return reads_startup_file_; }
  /// False only if neither the line nor a function that it may call has a pipeline.
  bool may_run_pipeline(std::string_view line) const;
  /// Whether the line may continue after one of its commands has failed, as in `a; b` or `b $(a)`.
  bool may_run_list(std::string_view line) const;

  Invocation through_shell(const std::string& line) const;
  /// The program and arguments to execute without a shell, or nothing if the line needs the shell.
  std::optional<Invocation> direct(std::string_view line);

 private:
  bool may_call_function(std::string_view line) const;

  std::string path_;
  Dialect dialect_;
  std::map<std::string, std::string> functions_;
  bool reads_startup_file_;
  /// Caches the last search of PATH, since the tasks of most runs all start the same program.
  std::string last_name_;
  std::optional<std::string> last_program_;
};

}  // namespace fanfold::detail
