#pragma once

#include <optional>
#include <string>

#include "view/figures.hpp"

namespace fanfold::detail {

struct LineStyle {
  /// The most columns to fill. Without it the line is for a log: it has every figure, and no gauge.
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
