#include "view/plotted_numbers.hpp"

#include <array>

#include "base/text.hpp"
#include "value/describe.hpp"
#include "view/plain_value.hpp"

namespace fanfold::detail {
namespace {

/// An axis with more labels than this is too long to name each of them in a plot.
constexpr std::size_t max_named_labels = 30;

std::string label_at(const Value& labels, std::size_t at) {
  if (const auto* texts = labels.get_if<List>()) return texts->items.at(at).get<std::string>();
  const auto* numbers = labels.get_if<Array>();
  return numbers != nullptr ? fmt::format("{}", numbers->to_vector<double>().at(at))
                            : fmt::format("[{}]", at);
}

/// Every `stride`th element from `first` on.
PlottedNumbers slice_of(const PlottedNumbers& whole, const std::string& label, std::size_t first,
                        std::size_t count, std::size_t stride) {
  PlottedNumbers slice{joined_name(whole.name, label), {count}};
  for (std::size_t at = first; slice.values.size() < count; at += stride) {
    slice.values.push_back(whole.values.at(at));
    if (!whole.errors.empty()) slice.errors.push_back(whole.errors.at(at));
  }
  return slice;
}

// A few text labels give a named number each. Other labels give a curve.
void add_along(PlottedNumbers line, const Value& dimension, const Value& labels,
               std::vector<PlottedNumbers>& found) {
  if (labels.get_if<List>() != nullptr && line.values.size() <= max_named_labels) {
    for (std::size_t at = 0; at < line.values.size(); ++at)
      found.push_back(slice_of(line, label_at(labels, at), at, 1, 1));
    return;
  }
  if (const auto* numbers = labels.get_if<Array>()) line.x = numbers->to_vector<double>();
  if (labels.get_if<List>() == nullptr) line.x_name = dimension.get<std::string>();
  found.push_back(std::move(line));
}

// With two axes, each label of the shorter axis gives one curve along the longer axis.
void gather_labelled(const Dict& array, const Value* error, const std::string& name,
                     std::vector<PlottedNumbers>& found) {
  const std::vector<Value>& dimensions = array.at("dimensions").get<List>().items;
  const std::vector<Value>& labels = array.at("labels").get<List>().items;
  for (PlottedNumbers& whole :
       plotted_numbers(array.at("values"), error == nullptr ? nullptr : &error->get<Dict>().at("values"))) {
    whole.name = joined_name(name, whole.name);
    const std::vector<std::size_t> shape = whole.shape;
    if (shape.size() == 1) {
      add_along(std::move(whole), dimensions.at(0), labels.at(0), found);
    } else if (shape.size() == 2 && std::min(shape[0], shape[1]) <= max_named_labels) {
      const std::size_t shorter = shape[0] <= shape[1] ? 0 : 1;
      const std::size_t longer = 1 - shorter;
      const std::array<std::size_t, 2> strides{shape[1], 1};
      for (std::size_t at = 0; at < shape[shorter]; ++at) {
        add_along(slice_of(whole, label_at(labels.at(shorter), at), at * strides.at(shorter), shape[longer],
                           strides.at(longer)),
                  dimensions.at(longer), labels.at(longer), found);
      }
    } else {
      found.push_back(std::move(whole));
    }
  }
}

void gather(const Value& value, const Value* error, const std::string& name,
            std::vector<PlottedNumbers>& found) {
  if (is_histogram_value(value)) return found.push_back({.name = name, .histogram = value.get<Dict>()});
  if (is_labelled_array(value)) return gather_labelled(value.get<Dict>(), error, name, found);
  if (const auto* dict = value.get_if<Dict>()) {
    for (std::size_t at = 0; at < dict->keys.size(); ++at) {
      const auto* key = dict->keys[at].get_if<std::string>();
      gather(dict->values[at], error == nullptr ? nullptr : &error->get<Dict>().values.at(at),
             joined_name(name, key != nullptr ? *key : describe_key(dict->keys[at])), found);
    }
    return;
  }
  const Array array = as_array(value);
  PlottedNumbers numbers{
      name, array.shape, {}, error == nullptr ? std::vector<double>() : as_array(*error).to_vector<double>()};
  if (array.dtype != DType::complex128 && array.dtype != DType::complex64) {
    numbers.values = array.to_vector<double>();
    found.push_back(std::move(numbers));
    return;
  }
  for (const bool is_real : {true, false}) {
    found.push_back(numbers);
    found.back().name = joined_name(name, is_real ? "real" : "imaginary");
    for (const auto number : array.to_vector<std::complex<double>>())
      found.back().values.push_back(is_real ? number.real() : number.imag());
  }
}

}  // namespace

std::vector<PlottedNumbers> plotted_numbers(const Value& value, const Value* error) {
  std::vector<PlottedNumbers> found;
  gather(value, error, "", found);
  return found;
}

std::string joined_name(const std::string& outer, const std::string& inner) {
  return outer.empty() || inner.empty() ? outer + inner : outer + " " + inner;
}

Array as_array(const Value& value) {
  if (const auto* integer = value.get_if<std::int64_t>()) return Array::of(std::span(integer, 1));
  if (const auto* real = value.get_if<double>()) return Array::of(std::span(real, 1));
  if (const auto* number = value.get_if<std::complex<double>>()) return Array::of(std::span(number, 1));
  return value.get<Array>();
}

}  // namespace fanfold::detail
