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

/// Knows how the shell would run a line, and when it can be left out.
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
  /// Whether it may go on after one of its commands has failed, as in `a; b` or `b $(a)`.
  bool may_run_list(std::string_view line) const;

  Invocation through_shell(const std::string& line) const;
  /// None if the line needs the shell.
  std::optional<Invocation> direct(std::string_view line);

 private:
  bool may_call_function(std::string_view line) const;

  std::string path_;
  Dialect dialect_;
  std::map<std::string, std::string> functions_;
  bool reads_startup_file_;
  /// The last name that was looked up, since most runs have only one.
  std::string last_name_;
  std::optional<std::string> last_program_;
};

}  // namespace fanfold::detail
