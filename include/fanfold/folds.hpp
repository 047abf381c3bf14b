// The built-in folds, and the types of their values.
#pragma once

#include "fanfold/codec.hpp"
#include "fanfold/outcome.hpp"

namespace fanfold {

// The built-in folds take numbers, vectors and arrays of them, `Array`s, and maps of all these.
struct Sum {};
struct Min {};
struct Max {};
struct Mean {};

/// Takes any number of samples per result. The last bin includes `hi`.
struct Histogram {
  std::int64_t bins = 0;
  double lo = 0;
  double hi = 0;
};

struct HistogramValue {
  std::vector<std::int64_t> counts;
  std::vector<double> edges;
  std::int64_t underflow = 0;
  std::int64_t overflow = 0;
  std::int64_t nan = 0;
};

namespace detail {

template <class T>
using Real = double;
template <class T>
using Inexact = std::conditional_t<std::is_arithmetic_v<T>, double, std::complex<double>>;
template <class T>
using Wide = std::conditional_t<std::is_integral_v<T>, std::int64_t, Inexact<T>>;

/// `T` with each of its numbers replaced by another kind.
template <class T, template <class> class Kind>
struct RebindNumbers {
  using Type = T;
};
template <class T, template <class> class Kind>
using Rebound = typename RebindNumbers<T, Kind>::Type;

template <Number T, template <class> class Kind>
struct RebindNumbers<T, Kind> {
  using Type = Kind<T>;
};
template <class T, template <class> class Kind>
struct RebindNumbers<std::vector<T>, Kind> {
  using Type = std::vector<Rebound<T, Kind>>;
};
template <class T, std::size_t Size, template <class> class Kind>
struct RebindNumbers<std::array<T, Size>, Kind> {
  using Type = std::array<Rebound<T, Kind>, Size>;
};
template <class Key, class T, template <class> class Kind>
struct RebindNumbers<std::map<Key, T>, Kind> {
  using Type = std::map<Key, Rebound<T, Kind>>;
};

}  // namespace detail

/// The mean of results of type `Result`. Each field has a result's shape, with doubles for its numbers.
template <class Result>
struct MeanValue {
  Index count = 0;
  detail::Rebound<Result, detail::Inexact> mean{};
  /// Over n - 1, so NaN for one result.
  detail::Rebound<Result, detail::Real> variance{};
  /// Python's `stderr`, which is a macro here.
  detail::Rebound<Result, detail::Real> standard_error{};
};

namespace detail {

struct CustomFold {};
using FoldChoice = std::variant<std::monostate, Sum, Min, Max, Mean, Histogram, CustomFold>;

template <class Fold>
concept BuiltIn = std::is_same_v<Fold, Sum> || std::is_same_v<Fold, Min> || std::is_same_v<Fold, Max> ||
    std::is_same_v<Fold, Mean> || std::is_same_v<Fold, Histogram>;

template <class Result, class Fold>
auto read_folded(const Value& value) {
  if constexpr (std::is_same_v<Fold, Mean>) {
    const Dict& fields = value.get<Dict>();
    return MeanValue<Result>{from_value<Index>(fields.at("count")),
                             from_value<Rebound<Result, Inexact>>(fields.at("mean")),
                             from_value<Rebound<Result, Real>>(fields.at("variance")),
                             from_value<Rebound<Result, Real>>(fields.at("stderr"))};
  } else if constexpr (std::is_same_v<Fold, Histogram>) {
    const Dict& fields = value.get<Dict>();
    return HistogramValue{from_value<std::vector<std::int64_t>>(fields.at("counts")),
                          from_value<std::vector<double>>(fields.at("edges")),
                          fields.at("underflow").get<std::int64_t>(),
                          fields.at("overflow").get<std::int64_t>(), fields.at("nan").get<std::int64_t>()};
  } else if constexpr (BuiltIn<Fold>) {
    return from_value<Rebound<Result, Wide>>(value);
  } else {
    return from_value<Result>(value);
  }
}

}  // namespace detail

/// A built-in fold, or a function that merges the values of two adjacent ranges of tasks.
template <class Fold, class Result>
concept FoldOf = detail::BuiltIn<Fold> || std::is_invocable_r_v<Result, Fold&, Result, Result>;

/// What folding results of type `Result` gives. Sums and extremes have 64-bit numbers.
template <class Result, class Fold>
using Folded = decltype(detail::read_folded<Result, Fold>(std::declval<Value>()));

}  // namespace fanfold
