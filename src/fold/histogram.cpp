#include "fold/histogram.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.hpp"
#include "fold/flatten.hpp"
#include "fold/labels.hpp"

namespace fanfold::detail {
namespace {

enum Outside : std::size_t { below, above, nan_slot, outside_counts };

// The bits of NumPy's `linspace`.
double edge(const FoldSpec& spec, std::size_t index) {
  if (index == spec.bins) return spec.hi;
  return static_cast<double>(index) * ((spec.hi - spec.lo) / static_cast<double>(spec.bins)) + spec.lo;
}

std::size_t slot_of(const FoldSpec& spec, double sample) {
  if (std::isnan(sample)) return spec.bins + nan_slot;
  if (sample < spec.lo) return spec.bins + below;
  if (sample > spec.hi) return spec.bins + above;
  const double scaled = (sample - spec.lo) / (spec.hi - spec.lo) * static_cast<double>(spec.bins);
  // Rounding can select a neighbouring bin, so check against the edges that the user will see.
  std::size_t bin = std::min(static_cast<std::size_t>(scaled), spec.bins - 1);
  while (sample < edge(spec, bin)) --bin;
  while (bin + 1 < spec.bins && sample >= edge(spec, bin + 1)) ++bin;
  return bin;
}

// Labels mean nothing to a histogram, but samples in different units must not share its bins.
void collect_units(const Value& samples, std::set<std::string>& units) {
  const auto* dict = samples.get_if<Dict>();
  if (dict == nullptr) return;
  const bool has_one_entry = dict->keys.size() == 1;
  if (const std::optional<Labels> labels = has_one_entry ? labels_in(dict->keys[0]) : std::nullopt) {
    units.insert(labels->units);
    return;
  }
  if (!has_one_entry || !type_in(dict->keys[0]))
    throw InvalidInput("a histogram takes numbers and arrays, not a dict");
  if (const auto* items = dict->values[0].get_if<Dict>()) {
    for (const Value& item : items->values) collect_units(item, units);
  }
}

std::string units_of(const Value& samples) {
  std::set<std::string> units;
  collect_units(samples, units);
  if (units.size() > 1) throw InvalidInput("the samples of a histogram must all have the same units");
  return units.empty() ? "" : *units.begin();
}

void add_counts(const FoldSpec& spec, const Value& samples, std::int64_t* counts) {
  const Bytes flat = flatten(samples, NumberKind::real);
  const StateView view(flat.data());
  std::size_t count = 0;
  for (const Leaf& leaf : view.leaves()) {
    if (leaf.kind == NumberKind::complex)
      throw InvalidInput("a histogram takes real numbers, not complex ones");
    count += leaf.elements;
  }
  for (const double sample : std::span(reinterpret_cast<const double*>(view.numbers()), count)) {
    ++counts[slot_of(spec, sample)];
  }
}

}  // namespace

bool try_count_samples_into(const FoldSpec& spec, const Value& samples, MutableStateView state) {
  const bool state_has_units = static_cast<ShapeTag>(state.shape().front()) != ShapeTag::array;
  if (state_has_units || (samples.get_if<Dict>() != nullptr && !units_of(samples).empty())) return false;
  add_counts(spec, samples, reinterpret_cast<std::int64_t*>(state.numbers()));
  return true;
}

Value count_samples(const FoldSpec& spec, const Value& samples) {
  std::string units = units_of(samples);
  const std::size_t slots = spec.bins + outside_counts;
  Bytes data(slots * sizeof(std::int64_t));
  auto* counts = reinterpret_cast<std::int64_t*>(data.data());
  std::fill_n(counts, slots, 0);
  add_counts(spec, samples, counts);
  Array array{DType::int64, {slots}, Blob::own(std::move(data))};
  if (units.empty()) return array;
  Dict labelled;
  labelled.add(key_of_units("set of samples", std::move(units)), std::move(array));
  return labelled;
}

Value histogram_value(const FoldSpec& spec, const Value& total) {
  const auto* labelled = total.get_if<Dict>();
  const auto& counts = (labelled != nullptr ? labelled->values.at(0) : total).get<Array>();
  const std::size_t bin_bytes = spec.bins * sizeof(std::int64_t);
  const auto outside =
      Array{DType::int64, {outside_counts}, counts.data.slice(bin_bytes, counts.data.size() - bin_bytes)}
          .to_vector<std::int64_t>();
  std::vector<double> edges(spec.bins + 1);
  for (std::size_t index = 0; index < edges.size(); ++index) edges[index] = edge(spec, index);

  Dict value;
  value.add("counts", Array{DType::int64, {spec.bins}, counts.data.slice(0, bin_bytes)});
  value.add("edges", Array::of<double>(edges));
  value.add("underflow", outside[below]);
  value.add("overflow", outside[above]);
  value.add("nan", outside[nan_slot]);
  return value;
}

}  // namespace fanfold::detail
