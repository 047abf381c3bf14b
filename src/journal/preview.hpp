// The preview file in a run folder: the fold's value so far and the history of its estimate, for `fanfold
// watch`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fanfold/outcome.hpp"
#include "fanfold/value.hpp"

namespace fanfold::detail {

/// How an estimate has moved as results came in. It keeps a few hundred points, however long it runs.
class History {
 public:
  struct Point {
    Index count = 0;
    double value = 0;
    /// NaN if there is none.
    double error = 0;
  };

  History() = default;
  explicit History(std::vector<Point> points) : points_(std::move(points)) {}

  /// Points at this count or above are dropped first.
  void add(Index count, const Estimate& estimate);
  const std::vector<Point>& points() const { return points_; }

 private:
  std::vector<Point> points_;
};

/// A fold's value at one moment, with what a plot needs to label it.
struct Preview {
  /// `FoldSpec::name`.
  std::string fold;
  /// As in `RunReport`. None if there is none yet, or if it is too large to show.
  Value value;
  /// How many results it holds.
  Index count = 0;
  /// With keys, the value is a list with one entry for each.
  std::optional<std::vector<std::string>> keys;
  /// The journal's annotation, which may name columns.
  std::string annotation;
  History history;
  /// What the keys are, if that is known.
  std::string key_name;
};

/// The most bytes that a preview's value may have.
inline constexpr std::size_t largest_preview = 64U << 20U;

/// Replaces the folder's preview atomically.
void write_preview(const std::string& folder, const Preview& preview);
/// Nothing if the preview is missing or damaged.
std::optional<Preview> read_preview(const std::string& folder);

}  // namespace fanfold::detail
