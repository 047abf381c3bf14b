// Draws a run's progress on standard error.
#pragma once

#include <mutex>
#include <string>

#include "base/clock.hpp"
#include "fanfold/outcome.hpp"
#include "view/figures.hpp"

namespace fanfold::detail {

/// A line on standard error with counts, rate, time left, failures and the live estimate.
class ProgressBar {
 public:
  enum class Show { on_terminal, always, never };

  explicit ProgressBar(Show show);
  /// If `enabled` is not given, the bar is shown only on a terminal.
  explicit ProgressBar(std::optional<bool> enabled)
      : ProgressBar(!enabled ? Show::on_terminal : (*enabled ? Show::always : Show::never)) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  /// Erases an unfinished bar.
  ~ProgressBar();

  void update(const Progress& progress);
  /// Leaves the last state on a line of its own, if the bar was ever drawn or was asked for.
  void finish(const Progress& progress);
  /// Takes the bar off the screen while the lock is held, so that any thread can print.
  [[nodiscard]] std::unique_lock<std::mutex> hide();

 private:
  enum class Mode { silent, in_place, whole_lines };

  static Mode mode_for(Show show);
  /// Returns false, and draws nothing, if this process is in the background.
  bool draw(const Progress& progress, bool ended);
  void erase();

  std::mutex mutex_;
  Show show_;
  Mode mode_;
  Charset charset_;
  unsigned generation_;
  TimePoint started_;
  TimePoint next_drawing_;
  bool ever_drawn_ = false;
  bool on_screen_ = false;
};

}  // namespace fanfold::detail
