#include "table/stray_rows.hpp"

#include <array>
#include <cmath>

#include "table/number_text.hpp"
#include "table/scan.hpp"

namespace fanfold::detail {
namespace {

/// None unless the rows from `first` up to `last` all hold numbers.
std::optional<double> column_sum(const TaskTable& table, std::size_t column, std::size_t first,
                                 std::size_t last) {
  double sum = 0;
  for (std::size_t row = first; row < last; ++row) {
    const std::optional<double> number = parse_float(table.at(row, column));
    if (!number) return std::nullopt;
    sum += *number;
  }
  return sum;
}

bool is_bracketed(std::string_view value) {
  return (value.starts_with('(') && value.ends_with(')')) || (value.starts_with('[') && value.ends_with(']'));
}

/// Words that stand in for a number in a real task.
bool is_placeholder(std::string_view value) {
  constexpr std::array<std::string_view, 7> words = {"", "auto", "default", "none", "null", "na", "n/a"};
  const bool is_dash = value.starts_with('-');  // Marks a quantity that has no unit.
  return !is_dash && std::find(words.begin(), words.end(), loose_name(value)) != words.end();
}

bool is_total_label(std::string_view value) {
  constexpr std::array<std::string_view, 6> labels = {"total", "totals", "grandtotal",
                                                      "sum",   "summe",  "gesamt"};
  if (value.ends_with(':')) value.remove_suffix(1);
  return std::find(labels.begin(), labels.end(), loose_name(value)) != labels.end();
}

}  // namespace

bool starts_with_units(const TaskTable& table) {
  if (table.row_count() < 2) return false;
  std::size_t evidence = 0;
  for (std::size_t column = 0; column < table.width(); ++column) {
    const std::string_view value = table.at(0, column);
    if (is_number(value)) return false;
    if (is_placeholder(value) || !column_sum(table, column, 1, table.row_count())) continue;
    evidence += is_bracketed(value) ? 2 : 1;
  }
  return evidence >= 2;
}

bool ends_with_totals(const TaskTable& table) {
  if (table.row_count() < 3) return false;
  const std::size_t last = table.row_count() - 1;
  bool is_labelled = false;
  for (std::size_t column = 0; column < table.width(); ++column) {
    is_labelled = is_labelled || is_total_label(table.at(last, column));
  }
  for (std::size_t column = 0; is_labelled && column < table.width(); ++column) {
    const std::optional<double> total = parse_float(table.at(last, column));
    const std::optional<double> sum = column_sum(table, column, 0, last);
    // A sheet shows its sums rounded.
    if (total && sum && std::abs(*total - *sum) < 0.005 * std::abs(*total)) return true;
  }
  return false;
}

}  // namespace fanfold::detail
