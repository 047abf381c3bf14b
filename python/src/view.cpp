// Gives Python the plots and progress lines that it shows in notebooks.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "bindings.hpp"
#include "values.hpp"
#include "view/drawing.hpp"
#include "view/progress_line.hpp"

namespace fanfold::python {
namespace {

/// Empty if there is nothing to draw. With `keys`, the value is a list.
std::string draw(const std::string& fold, nb::handle value, nb::handle keys, const nb::list& history,
                 Index count) {
  const auto numbers_or_none = [](nb::handle each) { return each.is_none() ? Value() : to_numbers(each); };
  detail::Preview preview{.fold = fold, .count = count};
  if (keys.is_none()) {
    preview.value = numbers_or_none(value);
  } else {
    List values;
    for (const nb::handle each : value) values.items.push_back(numbers_or_none(each));
    preview.value = std::move(values);
    preview.keys.emplace();
    for (const nb::handle key : keys) preview.keys->push_back(string_of(key));
  }
  for (const nb::handle point : history)
    preview.history.add(nb::cast<Index>(point[0]), {nb::cast<double>(point[1]), nb::cast<double>(point[2])});
  const detail::Plot plot = plot_of(preview, {});
  return plot.series.empty() ? "" : svg_of(plot);
}

/// Formats Python's `Progress` object as a line of text.
std::string describe_progress(nb::handle given, bool ended) {
  const auto real = [given](const char* name) { return nb::cast<std::optional<double>>(given.attr(name)); };
  Progress progress{.done = nb::cast<Index>(given.attr("done")),
                    .failed = nb::cast<Index>(given.attr("failed")),
                    .total = nb::cast<std::optional<Index>>(given.attr("total")),
                    .elapsed_seconds = real("elapsed_seconds").value_or(0),
                    .tasks_per_second = real("tasks_per_second").value_or(0),
                    .seconds_left = real("seconds_left")};
  if (const std::optional<double> estimate = real("estimate"))
    progress.estimate = {*estimate, real("stderr")};
  return detail::progress_line(progress, {std::nullopt, detail::Charset::utf8, ended});
}

}  // namespace

void bind_view(nb::module_& module) {
  module.def("draw", draw, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg());
  module.def("describe_progress", describe_progress);
}

}  // namespace fanfold::python
