// Renders a `Plot` as characters for a terminal.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.hpp"
#include "view/drawing.hpp"
#include "view/progress_line.hpp"

namespace fanfold::detail {
namespace {

/// The title, the axis, its ticks, and the labels.
constexpr std::size_t rows_of_frame = 4;
constexpr std::size_t least_rows = rows_of_frame + 3;
constexpr std::size_t least_columns = 36;

struct Glyphs {
  std::array<std::string_view, 8> marks;
  /// From one eighth of a cell to all of it.
  std::array<std::string_view, 8> bars;
  std::string_view band, side, side_tick, corner, floor, floor_tick;
};
constexpr Glyphs utf8_glyphs{{"•", "o", "x", "+", "#", "%", "@", "&"},
                             {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"},
                             "░",
                             "│",
                             "┤",
                             "└",
                             "─",
                             "┬"};
constexpr Glyphs ascii_glyphs{{"*", "o", "x", "+", "#", "%", "@", "&"},
                              {"_", "_", ".", ".", "=", "=", "#", "#"},
                              ":",
                              "|",
                              "+",
                              "+",
                              "-",
                              "+"};

class TextDrawing {
 public:
  TextDrawing(const Plot& plot, std::size_t columns, std::size_t rows, Charset charset)
      : plot_(plot),
        glyphs_(charset == Charset::utf8 ? utf8_glyphs : ascii_glyphs),
        height_(rows - rows_of_frame),
        up_(Axis::up(plot, std::max<std::size_t>(height_ / 2, 2))) {
    for (const Axis::Tick& tick : up_.ticks) margin_ = std::max(margin_, tick.label.size());
    width_ = columns - margin_ - 2;
    const std::size_t room = width_ / std::max<std::size_t>(plot.categories.size(), 1);
    across_ = Axis::across(plot, width_ / 13, std::max<std::size_t>(room, 14) - 4);
    cells_.assign(height_, std::vector<std::string_view>(width_, " "));
  }

  std::vector<std::string> draw() && {
    // The first series lies on top, and every mark above every band.
    for (const bool are_bands : {true, false}) {
      for (std::size_t at = plot_.series.size(); at-- > 0;) draw_series(at, are_bands);
    }
    std::vector<std::string> lines{plot_.title};
    for (std::size_t row = height_; row-- > 0;) {
      const auto tick =
          std::ranges::find(up_.ticks, row, [this](const Axis::Tick& each) { return row_of(each.at); });
      const bool has_tick = tick != up_.ticks.end();
      lines.push_back(fmt::format("{:>{}} {}", has_tick ? tick->label : "", margin_,
                                  has_tick ? glyphs_.side_tick : glyphs_.side));
      for (const std::string_view cell : cells_[row]) lines.back() += cell;
    }
    add_floor(lines);
    lines.push_back(legend());
    return lines;
  }

 private:
  static std::size_t cell_at(double share, std::size_t cells) {
    return static_cast<std::size_t>(
        std::clamp(share * static_cast<double>(cells), 0.0, static_cast<double>(cells - 1)));
  }
  std::size_t row_of(double y) const { return cell_at(up_.share(y), height_); }
  std::size_t column_of(double x) const { return cell_at(across_.share(x), width_); }

  void draw_point(std::size_t column, const Plot::Point& point, std::size_t series, bool is_band) {
    if (plot_.style == Plot::Style::bins && plot_.series.size() == 1) {
      const auto eighths =
          static_cast<std::size_t>(std::ceil(up_.share(point.y) * 8 * static_cast<double>(height_)));
      for (std::size_t row = 0; 8 * row < eighths && row < height_; ++row) {
        if (cells_[row][column] != glyphs_.bars.back())
          cells_[row][column] = glyphs_.bars.at(std::min<std::size_t>(eighths - 8 * row, 8) - 1);
      }
    } else if (!is_band) {
      cells_[row_of(point.y)][column] = glyphs_.marks.at(series);
    } else if (point.error > 0) {
      for (std::size_t row = row_of(point.y - point.error); row <= row_of(point.y + point.error); ++row)
        cells_[row][column] = glyphs_.band;
    }
  }

  void draw_series(std::size_t series, bool is_band) {
    const std::vector<Plot::Point>& points = plot_.series[series].points;
    const bool are_bins = plot_.style == Plot::Style::bins;
    for (std::size_t at = 0; at < points.size() - (are_bins ? 1 : 0); ++at) {
      const Plot::Point& from = points[at];
      const Plot::Point& next = points[std::min(at + 1, points.size() - 1)];
      const Plot::Point& to = plot_.style == Plot::Style::points || next.follows_gap ? from : next;
      const std::size_t first = column_of(from.x);
      const std::size_t count =
          std::max(column_of(to.x), first + 1) - first + (are_bins && at + 2 == points.size() ? 1 : 0);
      for (std::size_t step = 0; step < count && first + step < width_; ++step) {
        const double part = are_bins ? 0 : static_cast<double>(step) / static_cast<double>(count);
        draw_point(first + step, {0, std::lerp(from.y, to.y, part), std::lerp(from.error, to.error, part)},
                   series, is_band);
      }
    }
  }

  void add_floor(std::vector<std::string>& lines) const {
    std::vector<std::string_view> floor(width_, glyphs_.floor);
    std::string labels;
    for (const Axis::Tick& tick : across_.ticks) {
      floor[column_of(tick.at)] = glyphs_.floor_tick;
      const std::size_t size = columns_of(tick.label);
      const std::size_t middle = margin_ + 2 + column_of(tick.at);
      const std::size_t start =
          std::min(middle - std::min(middle, size / 2), margin_ + 2 + width_ - std::min(width_, size));
      if (labels.empty() || start > columns_of(labels))
        labels += std::string(start - columns_of(labels), ' ') + tick.label;
    }
    lines.push_back(fmt::format("{:{}} {}", "", margin_, glyphs_.corner));
    for (const std::string_view cell : floor) lines.back() += cell;
    lines.push_back(labels);
  }

  std::string legend() const {
    std::string words = fmt::format("{} against {}", plot_.y_label, plot_.x_label);
    for (std::size_t at = 0; at < plot_.series.size(); ++at) {
      if (!plot_.series[at].name.empty())
        words += fmt::format("   {} {}", glyphs_.marks.at(at), plot_.series[at].name);
    }
    return plot_.remark.empty() ? words : fmt::format("{}   ({})", words, plot_.remark);
  }

  const Plot& plot_;
  const Glyphs& glyphs_;
  std::size_t height_;
  Axis up_;
  std::size_t margin_ = 1;
  std::size_t width_ = 0;
  Axis across_;
  /// From the bottom up.
  std::vector<std::vector<std::string_view>> cells_;
};

}  // namespace

std::vector<std::string> text_of(const Plot& plot, std::size_t columns, std::size_t rows, Charset charset) {
  if (plot.series.empty() || columns < least_columns || rows < least_rows) return {};
  return TextDrawing(plot, columns, rows, charset).draw();
}

}  // namespace fanfold::detail
