#include "fold/builtin.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>

#include "base/copy.hpp"
#include "fold/flatten.hpp"
#include "fold/histogram.hpp"
#include "fold/kernels.hpp"
#include "fold/mean.hpp"
#include "fold/shape.hpp"

namespace fanfold::detail {
namespace {

template <class T>
T* as(std::byte* numbers) {
  return reinterpret_cast<T*>(numbers);
}

template <class T>
const T* as(const std::byte* numbers) {
  return reinterpret_cast<const T*>(numbers);
}

// The bytes that follow a leaf's own numbers.
std::size_t squares_size(FoldKind kind, StateView state, const Leaf& leaf) {
  return kind == FoldKind::mean && state.header().count > 1 ? 8 * leaf.elements : 0;
}

bool is_narrower(StateView state, StateView other) {
  return !std::equal(state.leaves().begin(), state.leaves().end(), other.leaves().begin(),
                     [](const Leaf& a, const Leaf& b) { return a.kind >= b.kind; });
}

// A copy whose numbers are of at least the kinds that `other` has.
Bytes widened(FoldKind kind, ByteView state, StateView other) {
  const StateView view(state.data());
  Bytes result(state.first(view.prefix_size()));
  const std::byte* in = view.numbers();
  for (std::size_t index = 0; index < view.leaves().size(); ++index) {
    const Leaf& leaf = view.leaves()[index];
    const NumberKind wider = std::max(leaf.kind, other.leaves()[index].kind);
    MutableStateView(result.data()).leaves()[index].kind = wider;
    if (wider == leaf.kind) result.append({in, 8 * leaf.words()});
    for (std::size_t element = 0; wider != leaf.kind && element < leaf.elements; ++element) {
      double* out = as<double>(result.extend(wider == NumberKind::complex ? 16 : 8));
      out[0] = leaf.kind == NumberKind::real ? as<double>(in)[element]
                                             : static_cast<double>(as<std::int64_t>(in)[element]);
      if (wider == NumberKind::complex) out[1] = 0;
    }
    in += 8 * leaf.words();
    result.append({in, squares_size(kind, view, leaf)});
    in += squares_size(kind, view, leaf);
  }
  return result;
}

void add_leaf(const Leaf& leaf, std::byte* left, const std::byte* right) {
  if (leaf.kind != NumberKind::integer)
    return kernels::add(as<double>(left), as<double>(right), leaf.words());
  kernels::add(as<std::int64_t>(left), as<std::int64_t>(right), leaf.elements);
}

void check_sums_fit(StateView left, StateView right) {
  std::size_t offset = 0;
  for (const Leaf& leaf : left.leaves()) {
    if (leaf.kind == NumberKind::integer &&
        !kernels::sums_fit(as<std::int64_t>(left.numbers() + offset),
                           as<std::int64_t>(right.numbers() + offset), leaf.elements)) {
      throw FoldFailed("an integer sum does not fit 64 bits; use floats instead");
    }
    offset += 8 * leaf.words();
  }
}

// The array's numbers, if they can be added to the state's as they are.
std::optional<ByteView> numbers_like(StateView state, const Array& array) {
  const bool is_real = array.dtype == DType::float64;
  if ((!is_real && array.dtype != DType::int64) || !has_shape_of(state, array) ||
      state.leaves().front().kind != (is_real ? NumberKind::real : NumberKind::integer)) {
    return std::nullopt;
  }
  const ByteView numbers = array.data.view();
  return reinterpret_cast<std::uintptr_t>(numbers.data()) % alignof(double) == 0 ? std::optional(numbers)
                                                                                 : std::nullopt;
}

bool try_add(NumberKind kind, std::byte* left, ByteView right) {
  if (kind == NumberKind::integer)
    return kernels::try_add(as<std::int64_t>(left), as<std::int64_t>(right.data()), right.size() / 8);
  kernels::add(as<double>(left), as<double>(right.data()), right.size() / 8);
  return true;
}

void keep_extreme(kernels::Extreme extreme, const Leaf& leaf, std::byte* left, const std::byte* right) {
  using Complex = std::complex<double>;
  switch (leaf.kind) {
    case NumberKind::integer:
      return kernels::keep(extreme, as<std::int64_t>(left), as<std::int64_t>(right), leaf.elements);
    case NumberKind::real:
      return kernels::keep(extreme, as<double>(left), as<double>(right), leaf.elements);
    case NumberKind::complex:
      return kernels::keep(extreme, as<Complex>(left), as<Complex>(right), leaf.elements);
  }
}

void merge_alike(FoldKind kind, Bytes& left, ByteView right) {
  if (kind == FoldKind::mean) return merge_means(left, right);
  const MutableStateView into(left.data());
  const StateView from(right.data());
  if (kind == FoldKind::sum) check_sums_fit(StateView(left.data()), from);
  std::size_t offset = 0;
  for (const Leaf& leaf : from.leaves()) {
    if (kind == FoldKind::min || kind == FoldKind::max) {
      const auto extreme = kind == FoldKind::min ? kernels::Extreme::least : kernels::Extreme::greatest;
      keep_extreme(extreme, leaf, into.numbers() + offset, from.numbers() + offset);
    } else {
      add_leaf(leaf, into.numbers() + offset, from.numbers() + offset);
    }
    offset += 8 * leaf.words();
  }
  into.header().count += from.header().count;
}

// Which NaN an operation gives depends on the processor and on the order of its operands.
void unify_nans(FoldKind kind, Bytes& state) {
  const StateView view(state.data());
  std::byte* numbers = MutableStateView(state.data()).numbers();
  for (const Leaf& leaf : view.leaves()) {
    if (leaf.kind != NumberKind::integer) {
      std::replace_if(
          as<double>(numbers), as<double>(numbers) + leaf.words(),
          [](double number) { return std::isnan(number); }, std::numeric_limits<double>::quiet_NaN());
    }
    numbers += 8 * leaf.words() + squares_size(kind, view, leaf);
  }
}

}  // namespace

Bytes BuiltinFold::lift(const Value& result) const {
  if (spec_.kind == FoldKind::histogram) return flatten(count_samples(spec_, result), NumberKind::integer);
  return flatten(result, spec_.kind == FoldKind::mean ? NumberKind::real : NumberKind::integer);
}

void BuiltinFold::merge(Bytes& left, ByteView right) const {
  if (is_narrower(StateView(left.data()), StateView(right.data()))) {
    left = widened(spec_.kind, left.view(), StateView(right.data()));
  }
  if (is_narrower(StateView(right.data()), StateView(left.data()))) {
    return merge_alike(spec_.kind, left, widened(spec_.kind, right, StateView(left.data())).view());
  }
  merge_alike(spec_.kind, left, right);
}

bool BuiltinFold::add_in_place(Bytes& left, const Value& result) const {
  const MutableStateView into(left.data());
  if (spec_.kind == FoldKind::histogram) {
    if (!try_count_samples_into(spec_, result, into)) return false;
  } else {
    const auto* array = spec_.kind == FoldKind::sum ? result.get_if<Array>() : nullptr;
    const std::optional<ByteView> numbers =
        array != nullptr ? numbers_like(StateView(left.data()), *array) : std::nullopt;
    if (!numbers || !try_add(into.leaves().front().kind, into.numbers(), *numbers)) return false;
  }
  ++into.header().count;
  return true;
}

bool BuiltinFold::add_into(ByteView left, const Array& result, std::byte* out) const {
  const StateView state(left.data());
  const std::optional<ByteView> numbers =
      spec_.kind == FoldKind::sum ? numbers_like(state, result) : std::nullopt;
  if (!numbers) return false;
  const std::size_t prefix = left.size() - numbers->size();
  const NumberKind kind = result.dtype == DType::float64 ? NumberKind::real : NumberKind::integer;
  std::memcpy(out, left.data(), prefix);
  ++MutableStateView(out).header().count;
  alignas(64) std::array<std::byte, 1024> block;  // NOLINT(*-member-init)
  bool fits = true;
  // The first block is short, so that the others fill whole cache lines.
  std::size_t size = block.size() - reinterpret_cast<std::uintptr_t>(out + prefix) % 64;
  for (std::size_t offset = 0; fits && offset < numbers->size();
       offset += std::exchange(size, block.size())) {
    size = std::min(size, numbers->size() - offset);
    copy_between_cores(block.data(), left.data() + prefix + offset, size);
    fits = try_add(kind, block.data(), numbers->subspan(offset, size));
    copy_past_cache(out + prefix + offset, block.data(), size);
  }
  finish_copies_past_cache();
  return fits;
}

bool BuiltinFold::try_merge_unsynchronised(Bytes& left, ByteView right) const {
  const MutableStateView into(left.data());
  const auto layout = [&into](ByteView state) {
    return chars_of(state.first(into.prefix_size()).subspan(sizeof(StateHeader::count)));
  };
  if ((spec_.kind != FoldKind::sum && spec_.kind != FoldKind::histogram) || into.leaves().size() != 1 ||
      left.size() != right.size() || layout(left.view()) != layout(right)) {
    return false;
  }
  into.header().count += StateView(right.data()).header().count;
  return try_add(into.leaves().front().kind, into.numbers(), right.subspan(into.prefix_size()));
}

Value BuiltinFold::finish(Bytes state) const {
  unify_nans(spec_.kind, state);
  const Blob whole = Blob::own(std::move(state));
  if (spec_.kind == FoldKind::mean) return mean_value(whole);

  const StateView view(whole.view().data());
  std::vector<LeafNumbers> leaves;
  std::size_t offset = view.prefix_size();
  for (const Leaf& leaf : view.leaves()) {
    leaves.push_back({leaf.kind, whole.slice(offset, 8 * leaf.words())});
    offset += 8 * leaf.words();
  }
  Value value = unflatten(view, leaves);
  return spec_.kind == FoldKind::histogram ? histogram_value(spec_, value) : std::move(value);
}

bool BuiltinFold::same_shape(ByteView a, ByteView b) {
  return have_equal_shapes(StateView(a.data()), StateView(b.data()));
}

}  // namespace fanfold::detail
