// Renders a `Plot` as SVG.
#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "view/drawing.hpp"
#include "view/progress_line.hpp"

namespace fanfold::detail {
namespace {

constexpr double picture_width = 760;
constexpr double picture_height = 420;
constexpr double character_width = 7.5;
// The Okabe-Ito palette, which readers with any kind of colour blindness can distinguish.
constexpr std::array colours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                             "#e69f00", "#56b4e9", "#000000", "#999999"};

std::string xml_text(std::string_view content) {
  std::string escaped;
  for (const char each : content)
    escaped += each == '<' ? "&lt;" : each == '>' ? "&gt;" : each == '&' ? "&amp;" : std::string(1, each);
  return escaped;
}

std::string label(double x, double y, std::string_view anchor, std::string_view words,
                  std::string_view more = "") {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\"{}>{}</text>\n", x, y, anchor, more,
                     xml_text(words));
}

class SvgDrawing {
 public:
  explicit SvgDrawing(const Plot& plot)
      : plot_(plot),
        across_(Axis::across(plot, plot.categories.empty() ? 7 : 30, 14)),
        up_(Axis::up(plot, 8)) {
    for (const Axis::Tick& tick : up_.ticks)
      left_ = std::max(left_, 40 + character_width * static_cast<double>(tick.label.size()));
    for (const Plot::Series& series : plot.series) {
      if (!series.name.empty())
        right_ = std::min(
            right_, picture_width - 48 - character_width * static_cast<double>(columns_of(series.name)));
    }
    double widest = 0;
    for (const Axis::Tick& tick : across_.ticks)
      widest = std::max(widest, character_width * static_cast<double>(columns_of(tick.label)));
    slants_ = !plot.categories.empty() && widest * static_cast<double>(across_.ticks.size()) > right_ - left_;
    if (slants_) bottom_ -= 0.7 * widest;
  }

  std::string draw() const {
    std::string content = frame();
    for (std::size_t at = 0; at < plot_.series.size(); ++at) {
      const Plot::Series& series = plot_.series[at];
      content += fmt::format("<g class=\"series\" fill=\"{0}\" stroke=\"{0}\">\n{1}</g>\n", colours.at(at),
                             marks(series.points));
      if (series.name.empty()) continue;
      const double y = top + 12 + 20 * static_cast<double>(at);
      content += fmt::format("<path d=\"M{:.1f} {:.1f}h18\" stroke=\"{}\" stroke-width=\"3\"/>\n",
                             right_ + 12, y - 4, colours.at(at));
      content += label(right_ + 36, y, "start", series.name);
    }
    return content;
  }

 private:
  static constexpr double top = 44;

  double x_of(double x) const { return left_ + across_.share(x) * (right_ - left_); }
  double y_of(double y) const { return bottom_ - up_.share(y) * (bottom_ - top); }
  std::string coordinates(double x, double y) const {
    return fmt::format("{:.1f},{:.1f} ", x_of(x), y_of(y));
  }

  std::string frame() const {
    std::string grid;
    std::string words = label(left_, 26, "start", plot_.title, " font-size=\"15\" font-weight=\"bold\"");
    for (const Axis::Tick& tick : across_.ticks) {
      grid += fmt::format("M{:.1f} {}V{}", x_of(tick.at), top, bottom_ + 5);
      const double x = x_of(tick.at);
      words += slants_ ? label(x, bottom_ + 16, "end", tick.label,
                               fmt::format(" transform=\"rotate(-45 {:.1f} {:.1f})\"", x, bottom_ + 16))
                       : label(x, bottom_ + 20, "middle", tick.label);
    }
    for (const Axis::Tick& tick : up_.ticks) {
      grid += fmt::format("M{:.1f} {:.1f}H{:.1f}", left_ - 5, y_of(tick.at), right_);
      words += label(left_ - 9, y_of(tick.at) + 4, "end", tick.label);
    }
    words += label((left_ + right_) / 2, picture_height - 14, "middle", plot_.x_label, " class=\"x-label\"");
    words += label(-(top + bottom_) / 2, 20, "middle", plot_.y_label,
                   " class=\"y-label\" transform=\"rotate(-90)\"");
    if (!plot_.remark.empty())
      words += label(picture_width - 8, picture_height - 3, "end", plot_.remark,
                     " font-size=\"11\" fill=\"#666\"");
    return fmt::format(
        "<path d=\"{}\" stroke=\"#e3e3e3\"/>\n<path d=\"M{:.1f} {}V{}H{:.1f}\" fill=\"none\" "
        "stroke=\"#444\"/>\n{}",
        grid, left_, top, bottom_, right_, words);
  }

  std::string marks(const std::vector<Plot::Point>& points) const {
    if (plot_.style == Plot::Style::bins) return bins(points);
    if (plot_.style == Plot::Style::points) return dots(points);
    std::string content;
    for (auto start = points.begin(); start != points.end();) {
      const auto end = std::ranges::find_if(start + 1, points.end(), &Plot::Point::follows_gap);
      content += end - start == 1 ? dots({start, end}) : curve({start, end});
      start = end;
    }
    return content;
  }

  std::string curve(const std::vector<Plot::Point>& points) const {
    std::string line;
    std::string band;
    for (const auto& [x, y, error, follows_gap] : points) {
      line += coordinates(x, y);
      band += coordinates(x, y + error);
    }
    for (auto point = points.rbegin(); point != points.rend(); ++point)
      band += coordinates(point->x, point->y - point->error);
    const bool has_errors =
        std::ranges::any_of(points, [](const Plot::Point& point) { return point.error > 0; });
    return (has_errors
                ? fmt::format(
                      "<polygon class=\"band\" points=\"{}\" fill-opacity=\"0.25\" stroke=\"none\"/>\n", band)
                : "") +
           fmt::format(
               "<polyline points=\"{}\" fill=\"none\" stroke-width=\"1.8\" stroke-linejoin=\"round\"/>\n",
               line);
  }

  std::string dots(const std::vector<Plot::Point>& points) const {
    std::string content;
    for (const auto& [x, y, error, follows_gap] : points) {
      if (error > 0)
        content += fmt::format("<path class=\"band\" d=\"M{}L{}\"/>", coordinates(x, y - error),
                               coordinates(x, y + error));
      content += fmt::format("<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"{}\"/>\n", x_of(x), y_of(y),
                             points.size() > 60 ? 1.5 : 3);
    }
    return content;
  }

  std::string bins(const std::vector<Plot::Point>& points) const {
    std::string outline = coordinates(points.front().x, 0);
    for (std::size_t at = 0; at + 1 < points.size(); ++at)
      outline += coordinates(points[at].x, points[at].y) + coordinates(points[at + 1].x, points[at].y);
    return fmt::format("<polygon class=\"bins\" points=\"{}{}\" fill-opacity=\"{}\"/>\n", outline,
                       coordinates(points.back().x, 0), plot_.series.size() == 1 ? 0.45 : 0.1);
  }

  const Plot& plot_;
  Axis across_;
  Axis up_;
  bool slants_ = false;
  double bottom_ = picture_height - 56;
  double left_ = 56;
  double right_ = picture_width - 32;
};

}  // namespace

std::string svg_of(const Plot& plot) {
  const std::string content = plot.series.empty()
                                  ? label(picture_width / 2, picture_height / 2, "middle", "no value to draw")
                                  : SvgDrawing(plot).draw();
  return fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} {1}\" "
      "role=\"img\" "
      "font-family=\"sans-serif\" font-size=\"13\" fill=\"#222\">\n<title>{2}</title>\n"
      "<rect width=\"{0}\" height=\"{1}\" fill=\"#fff\"/>\n{3}</svg>\n",
      picture_width, picture_height, xml_text(plot.title), content);
}

}  // namespace fanfold::detail
