#include "view/plain_value.hpp"

#include <cmath>
#include <set>

#include "base/text.hpp"
#include "fold/labels.hpp"
#include "value/describe.hpp"

namespace fanfold::detail {
namespace {

/// Null unless the dict is a boost-histogram, as `_histograms.take_apart` gives it.
const Blob* boost_edges(const Dict& dict) {
  const List* key = dict.keys.size() == 1 ? dict.keys[0].get_if<List>() : nullptr;
  const auto* mark = key != nullptr && key->items.size() == 3 ? key->items[0].get_if<std::string>() : nullptr;
  return mark != nullptr && *mark == "boost-histogram" ? key->items[2].get_if<Blob>() : nullptr;
}

Value plain_histogram(const Value& bins, const Blob& packed_edges) {
  std::vector<double> counts = bins.get<Array>().to_vector<double>();
  std::vector<double> edges(packed_edges.size() / sizeof(double));
  if (edges.size() != counts.size() + 1) return bins;
  packed_edges.read(0, std::as_writable_bytes(std::span(edges)));
  const std::size_t below = std::isinf(edges.front()) ? 1 : 0;
  const std::size_t above = std::isinf(edges.back()) ? 1 : 0;
  if (counts.size() <= below + above) return bins;
  Dict histogram;
  histogram.add("counts", Array::of<double>(std::span(counts).subspan(below, counts.size() - below - above)));
  histogram.add("edges", Array::of<double>(std::span(edges).subspan(below, edges.size() - below - above)));
  histogram.add("underflow", below == 1 ? counts.front() : 0.0);
  histogram.add("overflow", above == 1 ? counts.back() : 0.0);
  histogram.add("nan", 0.0);
  return histogram;
}

std::string unquoted(const std::string& label) {
  const bool is_text = label.size() >= 2 && (label.front() == '\'' || label.front() == '"');
  return is_text ? label.substr(1, label.size() - 2) : label;
}

Value plain_labels(const LabelledAxis& axis) {
  if (axis.labels.empty()) return {};
  const std::vector<std::string> labels = axis.split_labels();
  std::vector<double> numbers;
  for (const std::string& label : labels) {
    const std::optional<double> number = parse_number<double>(label);
    if (!number || !(std::abs(*number) <= 0x1p53)) break;
    numbers.push_back(*number);
  }
  if (numbers.size() == labels.size()) return Array::of<double>(numbers);
  List texts;
  for (const std::string& label : labels) texts.items.emplace_back(unquoted(label));
  return texts;
}

Value plain_array(std::span<const LabelledAxis> axes, const Value& numbers) {
  if (axes.empty()) return numbers;
  List names;
  List labels;
  for (const LabelledAxis& axis : axes) {
    names.items.emplace_back(axis.name.empty() ? axis.role : unquoted(axis.name));
    labels.items.push_back(plain_labels(axis));
  }
  Dict array;
  array.add("dimensions", std::move(names));
  array.add("labels", std::move(labels));
  array.add("values", numbers);
  return array;
}

Value plain_labelled(const Labels& labels, const Value& numbers) {
  const auto* columns = numbers.get_if<Dict>();
  if (columns == nullptr || labels.axes.empty()) return plain_array(labels.axes, numbers);
  const std::vector<std::string> names = labels.axes[0].split_labels();
  Dict frame;
  std::set<std::string> taken;
  for (std::size_t at = 0; at < std::min(names.size(), columns->values.size()); ++at) {
    const std::string name = unquoted(names[at]);
    frame.add(taken.insert(name).second ? name : fmt::format("{} (column {})", name, at),
              plain_array(std::span(labels.axes).subspan(1), columns->values[at]));
  }
  return frame;
}

bool has_keys(const Value& value, const std::set<std::string>& wanted) {
  const auto* dict = value.get_if<Dict>();
  if (dict == nullptr || dict->keys.size() != wanted.size()) return false;
  std::set<std::string> names;
  for (const Value& key : dict->keys) names.insert(describe_key(key));
  return names == wanted;
}

}  // namespace

Value plain_value(const Value& value) {
  const auto* dict = value.get_if<Dict>();
  if (dict == nullptr) return value;
  if (const Blob* edges = boost_edges(*dict))
    return plain_histogram(dict->values[0].get<Dict>().at("value"), *edges);
  if (dict->keys.size() == 1) {
    if (type_in(dict->keys[0])) return plain_value(dict->values[0]);
    if (const std::optional<Labels> labels = labels_in(dict->keys[0]))
      return plain_labelled(*labels, dict->values[0]);
  }
  Dict plain;
  std::set<std::string> taken;
  for (std::size_t at = 0; at < dict->keys.size(); ++at) {
    Value key = dict->keys[at];
    if (key.get_if<Opaque>() != nullptr || key.get_if<List>() != nullptr || key.get_if<Blob>() != nullptr) {
      const std::string name = describe_key(key);
      key = key.get_if<Opaque>() == nullptr && taken.insert(name).second ? name : fmt::format("entry {}", at);
    }
    plain.add(std::move(key), plain_value(dict->values[at]));
  }
  return plain;
}

bool is_labelled_array(const Value& value) {
  return has_keys(value, {"'dimensions'", "'labels'", "'values'"}) &&
         value.get<Dict>().at("labels").get_if<List>() != nullptr;
}

bool is_histogram_value(const Value& value) {
  if (!has_keys(value, {"'counts'", "'edges'", "'underflow'", "'overflow'", "'nan'"})) return false;
  const auto* dict = value.get_if<Dict>();
  const auto* counts = dict->at("counts").get_if<Array>();
  const auto* edges = dict->at("edges").get_if<Array>();
  return counts != nullptr && edges != nullptr && counts->size() > 0 && edges->size() == counts->size() + 1;
}

}  // namespace fanfold::detail
