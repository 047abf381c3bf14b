// Formats a run's progress as one line of text.
#pragma once

#include <optional>
#include <string>

#include "view/figures.hpp"

namespace fanfold::detail {

struct LineStyle {
  /// The maximum number of columns. Without a width the line is meant for a log: it has every figure, and no
  /// gauge.
  std::optional<std::size_t> width;
  Charset charset = Charset::ascii;
  /// Whether the run has ended, so that the time it took replaces the time left.
  bool ended = false;
};

/// One line with no control characters. Where room is short, the least useful figures go first.
std::string progress_line(const Progress& progress, const LineStyle& style);

/// The columns that a progress line takes.
std::size_t columns_of(std::string_view line);

}  // namespace fanfold::detail
