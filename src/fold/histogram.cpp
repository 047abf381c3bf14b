#include "fold/histogram.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "fold/flatten.hpp"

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
  // Rounding can miss, and the published edges decide.
  std::size_t bin = std::min(static_cast<std::size_t>(scaled), spec.bins - 1);
  while (sample < edge(spec, bin)) --bin;
  while (bin + 1 < spec.bins && sample >= edge(spec, bin + 1)) ++bin;
  return bin;
}

}  // namespace

void count_samples_into(const FoldSpec& spec, const Value& samples, std::int64_t* counts) {
  if (samples.get_if<Dict>() != nullptr)
    throw InvalidInput("a histogram takes numbers and arrays, not a dict");
  const Bytes flat = flatten(samples, NumberKind::real);
  const StateView view(flat.data());
  const Leaf& leaf = view.leaves().front();
  if (leaf.kind == NumberKind::complex)
    throw InvalidInput("a histogram takes real numbers, not complex ones");
  for (const double sample : std::span(reinterpret_cast<const double*>(view.numbers()), leaf.elements)) {
    ++counts[slot_of(spec, sample)];
  }
}

Array count_samples(const FoldSpec& spec, const Value& samples) {
  const std::size_t slots = spec.bins + outside_counts;
  Bytes data(slots * sizeof(std::int64_t));
  auto* counts = reinterpret_cast<std::int64_t*>(data.data());
  std::fill_n(counts, slots, 0);
  count_samples_into(spec, samples, counts);
  return {DType::int64, {slots}, Blob::own(std::move(data))};
}

Value histogram_value(const FoldSpec& spec, const Array& counts) {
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
