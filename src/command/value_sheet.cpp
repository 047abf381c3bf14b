#include "command/value_sheet.hpp"

#include <vector>

#include "base/text.hpp"

namespace fanfold::detail {
namespace {

/// A number or an array, element by element.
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

  /// A list was printed as a row if the header names each element, and is shown as a column otherwise.
  std::size_t width(std::size_t names) const {
    if (shape_.size() == 2) return shape_[1];
    return names == size() ? names : 1;
  }

  void add_to(Sheet& sheet, std::size_t cell) const {
    if (floats_.empty()) return sheet.add_integer(integers_[cell]);
    sheet.add_float(floats_[cell]);
  }

 private:
  std::vector<std::size_t> shape_;
  std::vector<double> floats_;
  std::vector<std::int64_t> integers_;
};

void add_rows(Sheet& sheet, std::size_t width, const std::vector<Cells>& side_by_side) {
  for (std::size_t cell = 0; cell < side_by_side.front().size(); ++cell) {
    for (const Cells& cells : side_by_side) cells.add_to(sheet, cell);
    if ((cell + 1) % width == 0) sheet.end_row();
  }
}

Sheet plain_sheet(const Value& value, std::span<const std::string> header) {
  const Cells cells(value);
  const std::size_t width = cells.width(header.size());
  Sheet sheet;
  if (header.size() == width) {
    for (const std::string& name : header) sheet.add_text(name);
    sheet.end_row();
  }
  add_rows(sheet, width, {cells});
  return sheet;
}

Sheet mean_sheet(const Dict& value, std::span<const std::string> header) {
  const Cells means(value.at("mean"));
  const std::size_t width = means.width(header.size());
  const bool is_named = header.size() == width;
  Sheet sheet;
  for (std::size_t column = 0; column < width; ++column) {
    const std::string suffix = width == 1 ? "" : text("_{}", column + 1);
    sheet.add_text(is_named ? header[column] : "mean" + suffix);
    sheet.add_text(is_named ? header[column] + "_stderr" : "stderr" + suffix);
  }
  sheet.end_row();
  add_rows(sheet, width, {means, Cells(value.at("stderr"))});
  return sheet;
}

Sheet histogram_sheet(const Dict& value) {
  const Cells counts(value.at("counts"));
  const Cells edges(value.at("edges"));
  Sheet sheet;
  for (const char* name : {"lo", "hi", "count"}) sheet.add_text(name);
  sheet.end_row();
  for (std::size_t bin = 0; bin < counts.size(); ++bin) {
    edges.add_to(sheet, bin);
    edges.add_to(sheet, bin + 1);
    counts.add_to(sheet, bin);
    sheet.end_row();
  }
  return sheet;
}

}  // namespace

Sheet value_sheet(const Value& value, FoldKind fold, std::span<const std::string> header) {
  if (fold == FoldKind::mean) return mean_sheet(value.get<Dict>(), header);
  return fold == FoldKind::histogram ? histogram_sheet(value.get<Dict>()) : plain_sheet(value, header);
}

}  // namespace fanfold::detail
