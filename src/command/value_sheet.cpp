#include "command/value_sheet.hpp"

#include <vector>

#include "base/text.hpp"
#include "command/cells.hpp"

namespace fanfold::detail {
namespace {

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
    const std::string suffix = width == 1 ? "" : fmt::format("_{}", column + 1);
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

const Value& main_numbers(const Value& value, FoldKind fold) {
  if (fold == FoldKind::mean) return value.get<Dict>().at("mean");
  return fold == FoldKind::histogram ? value.get<Dict>().at("counts") : value;
}

}  // namespace fanfold::detail
