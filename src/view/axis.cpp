// Chooses the range and the ticks of a plot's axes.
#include <algorithm>
#include <cmath>
#include <limits>

#include "base/text.hpp"
#include "view/figures.hpp"
#include "view/plot.hpp"

namespace fanfold::detail {
namespace {

/// 1, 2 or 5 times a power of ten, and at least `least`.
double round_step(double least) {
  const double power = std::pow(10.0, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= least) return factor * power;
  }
  return 10 * power;
}

std::string tick_label(double value, double step, double largest) {
  if (value == 0) return "0";
  const int decimals = std::max(0, -static_cast<int>(std::floor(std::log10(step) + 1e-9)));
  if (largest >= 1e-3 && largest < 1e6) return fmt::format("{:.{}f}", value, decimals);
  const int digits =
      static_cast<int>(std::floor(std::log10(std::abs(value)) + 1e-9) - std::floor(std::log10(step) + 1e-9));
  return fmt::format("{:.{}e}", value, std::max(digits, 0));
}

Axis axis_between(double lo, double hi, double margin, std::size_t max_ticks, bool is_whole) {
  const double largest = std::max(std::abs(lo), std::abs(hi));
  const bool is_flat = !(hi - lo > 1e-12 * largest + 1e-290);
  const double room = !is_flat ? margin * (hi - lo) : largest > 1e-290 ? largest / 10 : 1;
  Axis axis{lo == 0 && !is_flat ? 0 : lo - room, hi + room};
  const double step =
      std::max(round_step((axis.hi - axis.lo) / static_cast<double>(std::max<std::size_t>(max_ticks, 2))),
               is_whole ? 1.0 : 0.0);
  const double first = std::ceil(axis.lo / step - 1e-9);
  for (std::size_t count = 0; count <= max_ticks + 1; ++count) {
    const double at = (first + static_cast<double>(count)) * step;
    if (at <= axis.hi + 1e-9 * step) axis.ticks.push_back({at, tick_label(at, step, largest)});
  }
  return axis;
}

template <class Ends>
std::pair<double, double> extent_of(const Plot& plot, Ends ends) {
  std::pair extent(std::numeric_limits<double>::infinity(), -std::numeric_limits<double>::infinity());
  for (const Plot::Series& series : plot.series) {
    for (const Plot::Point& point : series.points)
      extent = {std::min(extent.first, ends(point).first), std::max(extent.second, ends(point).second)};
  }
  return extent;
}

}  // namespace

Axis Axis::across(const Plot& plot, std::size_t max_ticks, std::size_t max_name_length) {
  if (const std::size_t count = plot.categories.size(); count > 0) {
    Axis axis{-0.5, static_cast<double>(count) - 0.5};
    const std::vector<std::string> names = shortened(plot.categories, max_name_length);
    for (std::size_t at = 0; at < count; at += (count - 1) / std::max<std::size_t>(max_ticks, 1) + 1)
      axis.ticks.push_back({static_cast<double>(at), names[at]});
    return axis;
  }
  const auto [lo, hi] = extent_of(plot, [](const Plot::Point& point) { return std::pair(point.x, point.x); });
  const bool are_points = plot.style == Plot::Style::points;
  Axis axis = axis_between(lo, hi, are_points ? 0.03 : 0, max_ticks,
                           plot.x_label == "index" || plot.x_label == "results");
  if (are_points && axis.lo == 0) axis.lo = -0.03 * axis.hi;
  return axis;
}

Axis Axis::up(const Plot& plot, std::size_t max_ticks) {
  const auto [lo, hi] = extent_of(
      plot, [](const Plot::Point& point) { return std::pair(point.y - point.error, point.y + point.error); });
  const bool are_counts = plot.style == Plot::Style::bins;
  return axis_between(lo, are_counts ? std::max(hi, 1.0) : hi, 0.05, max_ticks, are_counts);
}

double Axis::share(double value) const { return (value - lo) / (hi - lo); }

}  // namespace fanfold::detail
