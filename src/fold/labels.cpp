#include "fold/labels.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"

namespace fanfold::detail {
namespace {

constexpr std::string_view type_mark = "fanfold-type";
constexpr std::string_view labels_mark = "fanfold-labels";

/// Null unless the key is a tuple of so many fields that starts with the mark.
const std::vector<Value>* marked_fields(const Value& key, std::string_view mark, std::size_t count) {
  const auto* tuple = key.get_if<List>();
  const auto* first =
      tuple != nullptr && tuple->items.size() == count ? tuple->items[0].get_if<std::string>() : nullptr;
  return first != nullptr && *first == mark ? &tuple->items : nullptr;
}

LabelledAxis axis_in(const Value& axis) {
  const std::vector<Value>& fields = axis.get<List>().items;
  if (fields.size() != 4) throw InvalidInput("a labelled value has a damaged axis");
  return {fields[0].get<std::string>(), fields[1].get<std::string>(),
          static_cast<std::size_t>(fields[2].get<std::int64_t>()), fields[3].get<std::string>()};
}

std::string describe_axis(const LabelledAxis& axis) {
  const std::string title = axis.name.empty() ? axis.role : axis.role + " " + axis.name;
  return axis.labels.empty() ? fmt::format("{} of size {}", title, axis.size)
                             : fmt::format("{}: {}", title, listed(axis.split_labels()));
}

std::string describe_axis_difference(const LabelledAxis& a, const LabelledAxis& b) {
  const bool are_named_apart = !a.name.empty() && !b.name.empty() && a.name != b.name;
  if (are_named_apart || a.labels == b.labels || a.labels.empty() || b.labels.empty()) return "";
  const auto distinct = [](const std::vector<std::string>& all) { return std::set(all.begin(), all.end()); };
  std::vector<std::string> unshared;
  std::ranges::set_symmetric_difference(distinct(a.split_labels()), distinct(b.split_labels()),
                                        std::back_inserter(unshared));
  if (unshared.empty()) return "Labels that repeat must come in the same order in every result";
  return fmt::format("Only one of them has the label{} {}; reindex every result to the same labels",
                     unshared.size() == 1 ? "" : "s", listed(unshared));
}

}  // namespace

std::vector<std::string> LabelledAxis::split_labels() const {
  std::vector<std::string> each;
  for (std::size_t start = 0; start < labels.size(); start += each.back().size() + 1)
    each.push_back(labels.substr(start, labels.find('\n', start) - start));
  return each;
}

std::optional<Labels> labels_in(const Value& key) {
  const std::vector<Value>* fields = marked_fields(key, labels_mark, 6);
  if (fields == nullptr) return std::nullopt;
  Labels labels{(*fields)[1].get<std::string>(), {}, (*fields)[3].get<std::string>(), {}};
  for (const Value& axis : (*fields)[2].get<List>().items) labels.axes.push_back(axis_in(axis));
  for (const Value& coordinate : (*fields)[4].get<List>().items)
    labels.coordinates.push_back(coordinate.get<std::string>());
  return labels;
}

std::optional<std::string> type_in(const Value& key) {
  const std::vector<Value>* fields = marked_fields(key, type_mark, 3);
  return fields != nullptr ? std::optional((*fields)[1].get<std::string>()) : std::nullopt;
}

Value key_of_units(std::string type, std::string units) {
  const List none{{}, true};
  return List{{std::string(labels_mark), std::move(type), none, std::move(units), none, Value()}, true};
}

std::string describe_labels(const Labels& labels) {
  std::string parts;
  const auto add = [&parts](const std::string& part) { parts += (parts.empty() ? "" : "; ") + part; };
  for (const LabelledAxis& axis : labels.axes) add(describe_axis(axis));
  if (!labels.units.empty()) add("units " + labels.units);
  for (const std::string& coordinate : labels.coordinates) add("coordinate " + coordinate);
  return parts.empty() ? "a " + labels.type : fmt::format("a {} ({})", labels.type, parts);
}

std::string describe_label_difference(const Labels& a, const Labels& b) {
  if (a.type != b.type || a.axes.size() != b.axes.size()) return "";
  const auto [first, second] = std::ranges::mismatch(a.axes, b.axes);
  if (first != a.axes.end()) return describe_axis_difference(*first, *second);
  if (a.coordinates == b.coordinates) return "";
  return "Remove a coordinate that differs between results with drop_vars, or select with drop=True";
}

}  // namespace fanfold::detail
