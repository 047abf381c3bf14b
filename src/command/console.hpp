#pragma once

#include <optional>
#include <string>

#include "command/stream.hpp"
#include "view/progress_bar.hpp"

namespace fanfold::detail {

/// What one task printed.
struct Printed {
  Blob output;
  Blob errors;
  /// If set, it goes before each line, with a tab.
  std::optional<std::string> tag;
};

/// Standard output and standard error, shared with the progress bar. Any thread may print.
class Console {
 public:
  explicit Console(ProgressBar::Show show);

  ProgressBar& bar() { return bar_; }
  void print(const Printed& printed);
  void print(std::string_view content);
  /// A line of Fanfold's own, on standard error.
  void say(std::string_view message);

 private:
  ProgressBar bar_;
  Stream output_;
  Stream errors_;
};

}  // namespace fanfold::detail
