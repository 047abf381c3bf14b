// Decides what to plot for a folded value, independently of the output format.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "journal/preview.hpp"

namespace fanfold::detail {

/// The terminal, the web page and SVG files all draw this. Its strings are printable, and its points are
/// finite.
struct Plot {
  enum class Style : std::uint8_t {
    /// Points joined by lines, with an error band.
    curves,
    /// Separate points with error bars.
    points,
    /// Each point is a bin's left edge and its count. One extra point gives the right edge of the last bin.
    bins,
  };
  struct Point {
    double x = 0;
    double y = 0;
    /// Zero if there is none.
    double error = 0;
    /// Whether values before it are missing, so that no line may lead to it.
    bool follows_gap = false;
  };
  struct Series {
    std::string name;
    std::vector<Point> points;
  };

  Style style = Style::curves;
  std::string title;
  std::string x_label;
  std::string y_label;
  /// What has been left out or merged.
  std::string remark;
  /// If not empty, these label the x axis at 0, 1, ...
  std::vector<std::string> categories;
  /// Empty if there is nothing to draw.
  std::vector<Series> series;
};

/// `header` names the columns that tasks printed.
Plot plot_of(const Preview& preview, std::span<const std::string> header);

/// A range that holds some numbers, with round ticks.
struct Axis {
  struct Tick {
    double at = 0;
    std::string label;
  };

  /// Each has at most `max_ticks`.
  static Axis across(const Plot& plot, std::size_t max_ticks, std::size_t max_name_length);
  static Axis up(const Plot& plot, std::size_t max_ticks);

  /// From 0 at the low end to 1 at the high one.
  double share(double value) const;

  double lo = 0;
  double hi = 1;
  std::vector<Tick> ticks;
};

}  // namespace fanfold::detail
