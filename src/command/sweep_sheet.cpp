#include "command/sweep_sheet.hpp"

#include <algorithm>
#include <limits>
#include <set>

#include "base/text.hpp"
#include "command/cells.hpp"
#include "command/value_sheet.hpp"

namespace fanfold::detail {
namespace {

const std::vector<Value>& values_in(const RunReport& report) { return report.value.get<List>().items; }

/// The point whose value has the most elements, if any has a value.
const Value* widest_value(const RunReport& report, FoldKind fold) {
  const Value* widest = nullptr;
  std::size_t most = 0;
  for (const Value& value : values_in(report)) {
    if (!value.is_none() && Cells(main_numbers(value, fold)).size() > most)
      most = Cells(main_numbers(*(widest = &value), fold)).size();
  }
  return widest;
}

std::vector<std::string> bin_headings(const Value& histogram) {
  const Cells edges(histogram.get<Dict>().at("edges"));
  std::vector<std::string> headings;
  for (std::size_t bin = 0; bin + 1 < edges.size(); ++bin)
    headings.push_back(text("bin_{}", float_text(edges.at(bin))));
  headings.insert(headings.end(), {"underflow", "overflow", "nan"});
  return headings;
}

/// Whether each cell of a smaller value is in the row and column that it has in the widest.
bool have_one_width(const RunReport& report, const Cells& widest, FoldKind fold) {
  return std::ranges::all_of(values_in(report), [&](const Value& value) {
    return value.is_none() || Cells(main_numbers(value, fold)).width(0) == widest.width(0);
  });
}

// One number is "mean" and "stderr", whatever the task calls it, so that every sweep's table reads alike.
std::vector<std::string> value_headings(const RunReport& report, const FoldSpec& fold,
                                        std::span<const std::string> header) {
  const Value* widest = widest_value(report, fold.kind);
  if (fold.kind == FoldKind::histogram)
    return widest == nullptr ? std::vector<std::string>() : bin_headings(*widest);
  const Cells cells(widest == nullptr ? Value(0.0) : main_numbers(*widest, fold.kind));
  const bool is_regular = have_one_width(report, cells, fold.kind);
  const std::size_t width = is_regular ? cells.width(header.size()) : 1;
  const bool is_named = is_regular && cells.size() > 1 && header.size() == width;
  std::vector<std::string> headings;
  for (std::size_t cell = 0; cell < cells.size(); ++cell) {
    std::string suffix = cells.size() > width ? text("_{}", cell / width + 1) : "";
    if (!is_named && width > 1) suffix += text("_{}", cell % width + 1);
    headings.push_back((is_named ? header[cell % width] : fold.name()) + suffix);
    if (fold.kind == FoldKind::mean)
      headings.push_back(is_named ? headings.back() + "_stderr" : "stderr" + suffix);
  }
  return headings;
}

/// Returns how many cells it has added.
std::size_t add_value(Sheet& sheet, const Value& value, FoldKind fold) {
  if (value.is_none()) return 0;
  std::vector<Cells> side_by_side{Cells(main_numbers(value, fold))};
  if (fold == FoldKind::mean) side_by_side.emplace_back(value.get<Dict>().at("stderr"));
  for (std::size_t cell = 0; cell < side_by_side.front().size(); ++cell) {
    for (const Cells& cells : side_by_side) cells.add_to(sheet, cell);
  }
  if (fold != FoldKind::histogram) return side_by_side.size() * side_by_side.front().size();
  for (const char* name : {"underflow", "overflow", "nan"})
    Cells(value.get<Dict>().at(name)).add_to(sheet, 0);
  return side_by_side.front().size() + 3;
}

}  // namespace

Sheet sweep_sheet(const KeyTable& keys, const RunReport& report, const FoldSpec& fold,
                  std::span<const std::string> header) {
  const std::vector<std::size_t> columns = keys.describing_columns();
  const std::vector<std::string> headings = value_headings(report, fold, header);
  Sheet sheet;
  std::set<std::string> taken;
  const auto add_heading = [&](std::string name) {
    while (!taken.insert(name).second) name += '_';
    sheet.add_text(name);
  };
  for (const std::size_t column : columns) add_heading(keys.heading(column));
  add_heading("count");
  for (const std::string& heading : headings) add_heading(heading);
  sheet.end_row();
  for (Index key = 0; key < values_in(report).size(); ++key) {
    for (const std::size_t column : columns) sheet.add_text(keys.cell(key, column));
    sheet.add_integer(static_cast<std::int64_t>(report.counts[key]));
    for (std::size_t cell = add_value(sheet, values_in(report)[key], fold.kind); cell < headings.size();
         ++cell)
      sheet.add_text("");
    sheet.end_row();
  }
  return sheet;
}

Value sweep_dict(const KeyTable& keys, const RunReport& report) {
  Dict points;
  for (Index key = 0; key < values_in(report).size(); ++key)
    points.add(keys.name_of(key), values_in(report)[key]);
  return points;
}

Value sweep_array(const KeyTable& keys, const RunReport& report, FoldKind fold) {
  const Value* widest = widest_value(report, fold);
  const Cells model(widest == nullptr ? Value(0.0) : main_numbers(*widest, fold));
  std::vector<double> numbers(values_in(report).size() * model.size(),
                              std::numeric_limits<double>::quiet_NaN());
  for (Index key = 0; key < values_in(report).size(); ++key) {
    if (values_in(report)[key].is_none()) continue;
    const Cells cells(main_numbers(values_in(report)[key], fold));
    if (cells.shape() != model.shape())
      throw InvalidInput(text("the point {} has another shape than the rest, so they make no .npy array",
                              excerpt(keys.name_of(key))));
    for (std::size_t cell = 0; cell < cells.size(); ++cell)
      numbers[key * model.size() + cell] = cells.at(cell);
  }
  std::vector<std::size_t> shape = model.shape();
  shape.insert(shape.begin(), values_in(report).size());
  return Array::of<double>(numbers, shape);
}

}  // namespace fanfold::detail
