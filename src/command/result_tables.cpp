#include "command/result_tables.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <vector>

#include "base/text.hpp"
#include "command/named_columns.hpp"

namespace fanfold::detail {
namespace {

/// A folded number or array, element by element.
class Cells {
 public:
  explicit Cells(const Value& value) {
    if (const auto* array = value.get_if<Array>()) {
      shape_ = array->shape;
      if (array->dtype == DType::float64) floats_ = array->to_vector<double>();
      if (array->dtype != DType::float64) integers_ = array->to_vector<std::int64_t>();
    } else if (const auto* integer = value.get_if<std::int64_t>()) {
      integers_ = {*integer};
    } else {
      floats_ = {value.get<double>()};
    }
  }

  std::size_t size() const { return floats_.size() + integers_.size(); }
  const std::vector<std::size_t>& shape() const { return shape_; }
  double at(std::size_t cell) const {
    return floats_.empty() ? static_cast<double>(integers_[cell]) : floats_[cell];
  }
  Value value_at(std::size_t cell) const {
    return floats_.empty() ? Value(integers_[cell]) : Value(floats_[cell]);
  }

  /// The number of columns to show, given the number of names in the header. A list is shown as a row if the
  /// header names each element, and otherwise as a column.
  std::size_t width(std::size_t names) const {
    if (shape_.size() == 2) return shape_[1];
    return names == size() ? names : 1;
  }

  void add_to(OutputTable& table, std::size_t cell) const {
    if (floats_.empty()) return table.add_integer(integers_[cell]);
    table.add_float(floats_[cell]);
  }

 private:
  std::vector<std::size_t> shape_;
  std::vector<double> floats_;
  std::vector<std::int64_t> integers_;
};

void add_rows(OutputTable& table, std::size_t width, const std::vector<Cells>& side_by_side) {
  for (std::size_t cell = 0; cell < side_by_side.front().size(); ++cell) {
    for (const Cells& cells : side_by_side) cells.add_to(table, cell);
    if ((cell + 1) % width == 0) table.end_row();
  }
}

OutputTable plain_table(const Value& value, std::span<const std::string> header) {
  const Cells cells(value);
  const std::size_t width = cells.width(header.size());
  OutputTable table;
  if (header.size() == width) {
    for (const std::string& name : header) table.add_text(name);
    table.end_row();
  }
  add_rows(table, width, {cells});
  return table;
}

OutputTable mean_table(const Dict& value, std::span<const std::string> header) {
  const Cells means(value.at("mean"));
  const std::size_t width = means.width(header.size());
  const bool is_named = header.size() == width;
  OutputTable table;
  for (std::size_t column = 0; column < width; ++column) {
    const std::string suffix = width == 1 ? "" : fmt::format("_{}", column + 1);
    table.add_text(is_named ? header[column] : "mean" + suffix);
    table.add_text(is_named ? header[column] + "_stderr" : "stderr" + suffix);
  }
  table.end_row();
  add_rows(table, width, {means, Cells(value.at("stderr"))});
  return table;
}

OutputTable histogram_table(const Dict& value) {
  const Cells counts(value.at("counts"));
  const Cells edges(value.at("edges"));
  OutputTable table;
  for (const char* name : {"lo", "hi", "count"}) table.add_text(name);
  table.end_row();
  for (std::size_t bin = 0; bin < counts.size(); ++bin) {
    edges.add_to(table, bin);
    edges.add_to(table, bin + 1);
    counts.add_to(table, bin);
    table.end_row();
  }
  return table;
}

const std::vector<Value>& values_in(const RunReport& report) { return report.value.get<List>().items; }

/// The point whose value has the most elements, if any has a value.
const Value* widest_value(std::span<const Value> values, FoldKind fold) {
  const Value* widest = nullptr;
  std::size_t max_count = 0;
  for (const Value& value : values) {
    if (!value.is_none() && Cells(main_numbers(value, fold)).size() > max_count)
      max_count = Cells(main_numbers(*(widest = &value), fold)).size();
  }
  return widest;
}

/// Whether the points have different column names, so that `join_columns` has left them as dicts.
bool differ_in_columns(std::span<const Value> values, FoldKind fold) {
  return std::ranges::any_of(values, [fold](const Value& value) {
    return !value.is_none() && main_numbers(value, fold).get_if<Dict>() != nullptr;
  });
}

std::vector<std::string> bin_headings(const Value& histogram) {
  const Cells edges(histogram.get<Dict>().at("edges"));
  std::vector<std::string> headings;
  for (std::size_t bin = 0; bin + 1 < edges.size(); ++bin)
    headings.push_back(fmt::format("bin_{}", float_text(edges.at(bin))));
  headings.insert(headings.end(), {"underflow", "overflow", "nan"});
  return headings;
}

/// Whether each cell of a smaller value is in the row and column that it has in the widest.
bool have_one_width(std::span<const Value> values, const Cells& widest, FoldKind fold) {
  return std::ranges::all_of(values, [&](const Value& value) {
    return value.is_none() || Cells(main_numbers(value, fold)).width(0) == widest.width(0);
  });
}

// One number is "mean" and "stderr", whatever the task calls it, so that every sweep's table reads alike.
std::vector<std::string> value_headings(std::span<const Value> values, const FoldSpec& fold,
                                        std::span<const std::string> header) {
  const Value* widest = widest_value(values, fold.kind);
  if (fold.kind == FoldKind::histogram)
    return widest == nullptr ? std::vector<std::string>() : bin_headings(*widest);
  const Cells cells(widest == nullptr ? Value(0.0) : main_numbers(*widest, fold.kind));
  const bool is_regular = have_one_width(values, cells, fold.kind);
  const std::size_t width = is_regular ? cells.width(header.size()) : 1;
  const bool is_named = is_regular && cells.size() > 1 && header.size() == width;
  std::vector<std::string> headings;
  for (std::size_t cell = 0; cell < cells.size(); ++cell) {
    std::string suffix = cells.size() > width ? fmt::format("_{}", cell / width + 1) : "";
    if (!is_named && width > 1) suffix += fmt::format("_{}", cell % width + 1);
    headings.push_back((is_named ? header[cell % width] : fold.name()) + suffix);
    if (fold.kind == FoldKind::mean)
      headings.push_back(is_named ? headings.back() + "_stderr" : "stderr" + suffix);
  }
  return headings;
}

/// A point's numbers, in the order of `value_headings`.
std::vector<Value> numbers_of(const Value& value, FoldKind fold) {
  if (value.is_none()) return {};
  std::vector<Cells> side_by_side{Cells(main_numbers(value, fold))};
  if (fold == FoldKind::mean) side_by_side.emplace_back(value.get<Dict>().at("stderr"));
  std::vector<Value> numbers;
  for (std::size_t cell = 0; cell < side_by_side.front().size(); ++cell) {
    for (const Cells& cells : side_by_side) numbers.push_back(cells.value_at(cell));
  }
  if (fold != FoldKind::histogram) return numbers;
  for (const char* name : {"underflow", "overflow", "nan"}) numbers.push_back(value.get<Dict>().at(name));
  return numbers;
}

/// The part of the table that holds the values. A row may be shorter than the headings, and a none value is
/// an empty cell.
struct ValueColumns {
  std::vector<std::string> headings;
  std::vector<std::vector<Value>> rows;
};

ValueColumns columns_by_position(std::span<const Value> values, const FoldSpec& fold,
                                 std::span<const std::string> header) {
  ValueColumns table{value_headings(values, fold, header), {}};
  for (const Value& value : values) table.rows.push_back(numbers_of(value, fold.kind));
  return table;
}

/// For points with different column names: the headings are the union of all the points' headings.
ValueColumns columns_by_heading(std::span<const Value> values, const FoldSpec& fold) {
  ValueColumns table;
  std::map<std::string, std::size_t> column_numbers;
  for (Value value : values) {
    const std::vector<std::string> header = join_columns({&value, 1}, fold.kind);
    ValueColumns own = columns_by_position({&value, 1}, fold, header);
    std::vector<Value>& row = table.rows.emplace_back();
    std::set<std::string> taken;
    for (std::size_t at = 0; at < own.rows.front().size(); ++at) {
      std::string& heading = own.headings[at];
      while (!taken.insert(heading).second) heading += '_';
      const auto [entry, is_new] = column_numbers.try_emplace(heading, column_numbers.size());
      if (is_new) table.headings.push_back(heading);
      row.resize(column_numbers.size());
      row[entry->second] = own.rows.front()[at];
    }
  }
  return table;
}

}  // namespace

OutputTable value_table(const Value& value, FoldKind fold, std::span<const std::string> header) {
  if (fold == FoldKind::mean) return mean_table(value.get<Dict>(), header);
  return fold == FoldKind::histogram ? histogram_table(value.get<Dict>()) : plain_table(value, header);
}

const Value& main_numbers(const Value& value, FoldKind fold) {
  if (fold == FoldKind::mean) return value.get<Dict>().at("mean");
  return fold == FoldKind::histogram ? value.get<Dict>().at("counts") : value;
}

OutputTable sweep_table(const KeyTable& keys, const RunReport& report, const FoldSpec& fold,
                        std::span<const std::string> header) {
  const std::vector<std::size_t> columns = keys.describing_columns();
  const std::vector<Value>& values = values_in(report);
  const auto [headings, rows] = differ_in_columns(values, fold.kind)
                                    ? columns_by_heading(values, fold)
                                    : columns_by_position(values, fold, header);
  OutputTable table;
  std::set<std::string> taken;
  const auto add_heading = [&](std::string name) {
    while (!taken.insert(name).second) name += '_';
    table.add_text(name);
  };
  for (const std::size_t column : columns) add_heading(keys.heading(column));
  add_heading("count");
  for (const std::string& heading : headings) add_heading(heading);
  table.end_row();
  for (Index key = 0; key < rows.size(); ++key) {
    for (const std::size_t column : columns) table.add_text(keys.cell(key, column));
    table.add_integer(static_cast<std::int64_t>(report.counts[key]));
    for (std::size_t cell = 0; cell < headings.size(); ++cell) {
      const bool is_empty = cell >= rows[key].size() || rows[key][cell].is_none();
      is_empty ? table.add_text("") : Cells(rows[key][cell]).add_to(table, 0);
    }
    table.end_row();
  }
  return table;
}

Value sweep_dict(const KeyTable& keys, const RunReport& report) {
  Dict points;
  for (Index key = 0; key < values_in(report).size(); ++key)
    points.add(keys.name_of(key), values_in(report)[key]);
  return points;
}

Value sweep_array(const KeyTable& keys, const RunReport& report, FoldKind fold) {
  if (differ_in_columns(values_in(report), fold))
    throw InvalidInput("the points have different columns, so they make no .npy array; write .csv or .json");
  const Value* widest = widest_value(values_in(report), fold);
  const Cells model(widest == nullptr ? Value(0.0) : main_numbers(*widest, fold));
  std::vector<double> numbers(values_in(report).size() * model.size(),
                              std::numeric_limits<double>::quiet_NaN());
  for (Index key = 0; key < values_in(report).size(); ++key) {
    if (values_in(report)[key].is_none()) continue;
    const Cells cells(main_numbers(values_in(report)[key], fold));
    if (cells.shape() != model.shape())
      throw InvalidInput(
          fmt::format("the point {} has another shape than the rest, so they make no .npy array",
                      excerpt(keys.name_of(key))));
    for (std::size_t cell = 0; cell < cells.size(); ++cell)
      numbers[key * model.size() + cell] = cells.at(cell);
  }
  std::vector<std::size_t> shape = model.shape();
  shape.insert(shape.begin(), values_in(report).size());
  return Array::of<double>(numbers, shape);
}

}  // namespace fanfold::detail
