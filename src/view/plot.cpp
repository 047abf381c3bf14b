#include "view/plot.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/text.hpp"
#include "view/figures.hpp"
#include "view/plain_value.hpp"
#include "view/plotted_numbers.hpp"

namespace fanfold::detail {
namespace {

using Numbers = PlottedNumbers;
using Series = Plot::Series;
using Style = Plot::Style;

constexpr std::size_t max_series = 8;
constexpr std::size_t max_points = 1000;
constexpr std::size_t max_name_length = 24;
/// A histogram's counts that are in no bin.
constexpr std::array<std::pair<const char*, const char*>, 3> outside_fields{
    {{"underflow", "below"}, {"overflow", "above"}, {"nan", "NaN"}}};

std::optional<double> number_in(std::string_view name) {
  const std::optional<double> number = parse_number<double>(name);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

/// Keeps the lowest and the highest of each stretch, so that no peak is lost.
void thin_out(std::vector<Plot::Point>& points) {
  if (points.size() <= max_points) return;
  const std::size_t stretch = 2 * points.size() / max_points + 1;
  std::vector<Plot::Point> kept;
  for (std::size_t start = 0; start < points.size(); start += stretch) {
    const auto part = std::span(points).subspan(start, std::min(stretch, points.size() - start));
    const auto [low, high] = std::ranges::minmax_element(part, {}, &Plot::Point::y);
    kept.insert(kept.end(), {*std::min(low, high), *std::max(low, high)});
    kept[kept.size() - 2].follows_gap = std::ranges::any_of(part, &Plot::Point::follows_gap);
  }
  points = std::move(kept);
}

class Plotter {
 public:
  Plotter(const Preview& preview, std::span<const std::string> header) : preview_(preview), header_(header) {
    plot_.y_label = is_mean() ? "mean" : preview.fold;
  }

  Plot draw(Index count) && {
    if (preview_.value.is_none() || preview_.fold == "none" || preview_.fold == "custom") return {};
    preview_.keys ? draw_keys(*preview_.keys, preview_.value.get<List>().items) : draw_alone(count);
    plot_.title = fmt::format("{} of {} result{}", is_histogram() ? "histogram" : preview_.fold,
                              format_count(count), count == 1 ? "" : "s");
    if (is_mean()) plot_.title += ", with one standard error";
    tidy_up();
    return std::move(plot_);
  }

 private:
  bool is_mean() const { return preview_.fold == "mean"; }
  bool is_histogram() const { return preview_.fold.starts_with("hist"); }

  std::vector<Numbers> numbers_in(const Value& value) const {
    const Value plain = plain_value(value);
    std::vector<Numbers> found = plotted_numbers(is_mean() ? plain.get<Dict>().at("mean") : plain,
                                                 is_mean() ? &plain.get<Dict>().at("stderr") : nullptr);
    // If the header names each element of a row, treat the elements as separate named numbers.
    if (found.size() != 1 || found[0].shape.size() != 1 || found[0].values.size() != header_.size())
      return found;
    std::vector<Numbers> named;
    named.reserve(header_.size());
    for (std::size_t at = 0; at < header_.size(); ++at)
      named.push_back({header_[at], {}, {found[0].values[at]}, {found[0].point(0, at).error}});
    return named;
  }

  void draw_alone(Index count) {
    const std::vector<Numbers> all = numbers_in(preview_.value);
    if (all.size() == 1 && all[0].is_single()) return add_history(all[0], count);
    if (!std::ranges::all_of(all, &Numbers::is_single)) return add_series("", all);
    plot_.style = Style::points;
    plot_.x_label = "quantity";
    Series& series = plot_.series.emplace_back();
    for (const Numbers& numbers : all) {
      series.points.push_back(numbers.point(static_cast<double>(plot_.categories.size()), 0));
      plot_.categories.push_back(numbers.name);
    }
  }

  void draw_keys(const std::vector<std::string>& keys, const std::vector<Value>& values) {
    const bool are_numbers =
        std::ranges::all_of(keys, [](const std::string& key) { return number_in(key).has_value(); });
    std::vector<std::pair<std::size_t, std::vector<Numbers>>> points;
    bool are_single = true;
    for (std::size_t at = 0; at < values.size() && at < keys.size(); ++at) {
      if (!are_single && points.size() > max_series) break;
      if (values[at].is_none()) continue;
      are_single &=
          std::ranges::all_of(points.emplace_back(at, numbers_in(values[at])).second, &Numbers::is_single);
    }
    for (const auto& [at, all] : points) {
      are_single ? add_points(are_numbers ? number_in(keys[at]).value_or(0) : static_cast<double>(at), all)
                 : add_series(keys[at], all);
    }
    if (!are_single) return;
    plot_.style = Style::points;
    plot_.x_label = preview_.key_name.empty() ? "point" : preview_.key_name;
    if (!are_numbers) plot_.categories = keys;
    for (Series& series : plot_.series) std::ranges::stable_sort(series.points, {}, &Plot::Point::x);
  }

  void add_points(double x, const std::vector<Numbers>& all) {
    for (const Numbers& numbers : all) {
      auto series = std::ranges::find(plot_.series, numbers.name, &Series::name);
      if (series == plot_.series.end() && plot_.series.size() < max_series)
        series = plot_.series.insert(series, {numbers.name});
      has_more_series_ |= series == plot_.series.end();
      if (series != plot_.series.end()) series->points.push_back(numbers.point(x, 0));
    }
  }

  void add_history(const Numbers& now, Index count) {
    plot_.x_label = "results";
    if (!now.name.empty()) plot_.y_label = now.name;
    Series& series = plot_.series.emplace_back();
    for (const History::Point& point : preview_.history.points()) {
      if (point.count < count)
        series.points.push_back({static_cast<double>(point.count), point.value, point.error});
    }
    series.points.push_back(now.point(static_cast<double>(count), 0));
    if (series.points.size() == 1) plot_.style = Style::points;
  }

  /// Whether a table's first column rises, and is the same in every result: a time, say.
  bool has_abscissa(const Numbers& table, std::size_t width) const {
    for (std::size_t at = 0; at < table.values.size(); at += width) {
      if (table.point(0, at).error > 1e-12 * std::abs(table.values[at]) ||
          (at > 0 && !(table.values[at] > table.values[at - width])))
        return false;
    }
    return table.values.size() > width && is_mean();
  }

  /// One plot shows one kind of data. Histograms take precedence over arrays, and arrays over single numbers.
  void add_series(const std::string& key, const std::vector<Numbers>& all) {
    const bool has_bins =
        std::ranges::any_of(all, [](const Numbers& each) { return each.histogram.has_value(); });
    std::vector<const Numbers*> arrays;
    for (const Numbers& numbers : all) {
      if (numbers.histogram) {
        add_bins(joined_name(key, numbers.name), *numbers.histogram);
      } else if (has_bins || (numbers.is_single() && all.size() > 1)) {
        left_out_.insert(printable(numbers.name, max_name_length));
      } else if (!numbers.values.empty()) {
        arrays.push_back(&numbers);
      }
    }
    if (arrays.empty()) return;
    const Numbers& first = *arrays.front();
    const auto goes_with_first = [&first](const Numbers* each) { return each->shape == first.shape; };
    const bool has_x = arrays.size() > 1 && first.shape.size() == 1 &&
                       std::ranges::all_of(arrays, goes_with_first) && has_abscissa(first, 1);
    if (!has_x) return add_curves(key, arrays);
    plot_.x_label = first.name;
    for (const Numbers* numbers : std::span(arrays).subspan(1)) {
      Series& series = plot_.series.emplace_back(Series{joined_name(key, numbers->name)});
      for (std::size_t at = 0; at < first.values.size(); ++at)
        series.points.push_back(numbers->point(first.values[at], at));
    }
  }

  void add_curves(const std::string& key, const std::vector<const Numbers*>& arrays) {
    if (plot_.x_label.empty()) plot_.x_label = arrays.front()->x_name;
    for (const Numbers* array : arrays) {
      const Numbers& numbers = *array;
      const std::size_t width =
          numbers.shape.size() == 2 && numbers.shape[1] <= std::max(numbers.shape[0], header_.size())
              ? numbers.shape[1]
              : 1;
      const std::size_t length = numbers.shape.size() == 2 && width == 1 && numbers.shape[1] > 1
                                     ? numbers.shape[1]
                                     : numbers.values.size() / width;
      const bool has_x = width > 1 && has_abscissa(numbers, width);
      const auto heading = [&](std::size_t line) {
        return header_.size() == width ? header_[line] : fmt::format("[{}]", line);
      };
      if (has_x) plot_.x_label = heading(0);
      // A table with more columns than rows has a curve in each row.
      const std::size_t lines = numbers.values.size() / length;
      for (std::size_t line = has_x ? 1 : 0; line < lines && plot_.series.size() <= max_series; ++line) {
        const bool is_named = lines > 1 || header_.size() == 1;
        Series series{joined_name(joined_name(key, numbers.name), !is_named ? ""
                                                                  : width == 1 && lines > 1
                                                                      ? fmt::format("[{}]", line)
                                                                      : heading(line))};
        for (std::size_t step = 0; step < length; ++step) {
          const std::size_t at = width > 1 ? step * width + line : line * length + step;
          series.points.push_back(
              numbers.point(has_x ? numbers.values[step * width] : numbers.x_at(step), at));
        }
        plot_.series.push_back(std::move(series));
      }
    }
  }

  void add_bins(const std::string& key, const Dict& histogram) {
    const std::vector<double> counts = histogram.at("counts").get<Array>().to_vector<double>();
    const std::vector<double> edges = histogram.at("edges").get<Array>().to_vector<double>();
    const std::size_t merged = (counts.size() + max_points - 1) / max_points;
    Series series{key};
    for (std::size_t bin = 0; bin < counts.size(); ++bin) {
      if (bin % merged == 0) series.points.push_back({edges.at(bin)});
      series.points.back().y += counts[bin];
    }
    series.points.push_back({edges.back()});
    plot_.series.push_back(std::move(series));
    plot_.style = Style::bins;
    plot_.x_label = "value";
    plot_.y_label = merged == 1 ? "count" : fmt::format("count in {} bins", merged);
    for (std::size_t at = 0; at < outside_.size(); ++at)
      outside_[at] += as_array(histogram.at(outside_fields[at].first)).to_vector<double>().at(0);
  }

  void drop_non_finite_points(std::vector<Plot::Point>& points) {
    const auto is_not_finite = [](const Plot::Point& point) {
      return !(std::abs(point.x) < 1e300 && std::abs(point.y) < 1e300);
    };
    for (std::size_t at = 1; at < points.size(); ++at)
      points[at].follows_gap = plot_.style == Style::curves && is_not_finite(points[at - 1]);
    has_non_finite_points_ |= std::erase_if(points, is_not_finite) > 0;
    for (Plot::Point& point : points) point.error = point.error < 1e300 ? point.error : 0;
  }

  std::string remark() const {
    std::vector<std::string> hidden(left_out_.begin(), left_out_.end());
    for (std::size_t at = 0; at < outside_.size(); ++at) {
      const double count = outside_[at];
      const bool is_whole = count > 0 && count < 1e18 && count == std::floor(count);
      if (count != 0)
        hidden.push_back(fmt::format(
            "{} {}", is_whole ? format_count(static_cast<Index>(count)) : fmt::format("{:g}", count),
            outside_fields[at].second));
    }
    std::string words = hidden.empty() ? "" : "not shown: " + listed(hidden);
    const auto add = [&words](const std::string& more) { words += (words.empty() ? "" : "; ") + more; };
    if (has_more_series_) add(fmt::format("only the first {} series are shown", max_series));
    if (has_non_finite_points_) add("values that are not finite are left out");
    return words;
  }

  void tidy_up() {
    has_more_series_ |= plot_.series.size() > max_series;
    plot_.series.resize(std::min(plot_.series.size(), max_series));
    std::vector<std::string> names;
    for (Series& series : plot_.series) {
      names.push_back(series.name);
      drop_non_finite_points(series.points);
      if (plot_.style != Style::bins) thin_out(series.points);
    }
    names = shortened(std::move(names), max_name_length);
    for (std::size_t at = 0; at < names.size(); ++at) plot_.series[at].name = names[at];
    plot_.remark = remark();
    std::erase_if(plot_.series, [](const Series& series) { return series.points.empty(); });
    for (std::string* label : {&plot_.x_label, &plot_.y_label}) *label = printable(*label, max_name_length);
  }

  const Preview& preview_;
  std::span<const std::string> header_;
  Plot plot_;
  std::set<std::string> left_out_;
  std::array<double, outside_fields.size()> outside_{};
  bool has_more_series_ = false;
  bool has_non_finite_points_ = false;
};

}  // namespace

Plot plot_of(const Preview& preview, std::span<const std::string> header) {
  return Plotter(preview, header).draw(preview.count);
}

}  // namespace fanfold::detail
