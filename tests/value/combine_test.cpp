#include "value/combine.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "value/support.hpp"

namespace fanfold::detail {
namespace {

// The model: one element at a time, by the rules that the manual gives.

template <std::integral T>
T model(Op op, T a, T b) {
  if (op == Op::min) return b < a ? b : a;
  if (op == Op::max) return b > a ? b : a;
  if constexpr (std::is_same_v<T, bool>) {
    return op == Op::sum ? a || b : a && b;
  } else {
    T result = 0;
    if (op == Op::sum ? __builtin_add_overflow(a, b, &result) : __builtin_mul_overflow(a, b, &result))
      throw std::overflow_error("the model overflows");
    return result;
  }
}

template <std::floating_point T>
T model(Op op, T a, T b) {
  T result = a + b;
  if (op == Op::prod) result = a * b;
  if (op == Op::min) result = b < a ? b : a;
  if (op == Op::max) result = b > a ? b : a;
  return std::isnan(a) || std::isnan(b) || std::isnan(result) ? std::numeric_limits<T>::quiet_NaN() : result;
}

template <class T>
std::complex<T> model(Op op, std::complex<T> a, std::complex<T> b) {
  if (op == Op::sum) return {model(op, a.real(), b.real()), model(op, a.imag(), b.imag())};
  if (op == Op::prod) {
    return {model(Op::sum, a.real() * b.real(), -(a.imag() * b.imag())),
            model(Op::sum, a.real() * b.imag(), a.imag() * b.real())};
  }
  for (const std::complex<T> each : {a, b}) {
    if (std::isnan(each.real()) || std::isnan(each.imag())) return each;
  }
  const T key_a = a.real() != b.real() ? a.real() : a.imag();
  const T key_b = a.real() != b.real() ? b.real() : b.imag();
  return (op == Op::min ? key_b < key_a : key_b > key_a) ? b : a;
}

/// Pairs neighbours level by level. One without a neighbour moves up unchanged.
template <class T>
T in_tree_order(Op op, std::vector<std::optional<T>> level) {
  while (level.size() > 1) {
    level.resize(level.size() + level.size() % 2);
    for (std::size_t at = 0; at < level.size(); at += 2) {
      const std::optional<T> left = level[at];
      const std::optional<T> right = level[at + 1];
      level[at / 2] = left && right ? model(op, *left, *right) : (left ? left : right);
    }
    level.resize(level.size() / 2);
  }
  return level.front().value();
}

/// Most integers are -1, 0 or 1, so that some cases overflow in no element and others in only one.
template <class T>
T draw(std::mt19937_64& random, std::size_t wide_one_in = 1) {
  using Limits = std::numeric_limits<T>;
  if constexpr (std::is_same_v<T, bool>) {
    return random() % 2 == 0;
  } else if constexpr (std::is_integral_v<T>) {
    const auto number = static_cast<T>(random());
    return random() % wide_one_in == 0
               ? number
               : static_cast<T>(number % 2 == 0 && random() % 4 != 0 ? 1 : number % 2);
  } else if constexpr (std::is_floating_point_v<T>) {
    const std::array<T, 6> special{
        0, 1, Limits::infinity(), Limits::quiet_NaN(), Limits::max(), Limits::denorm_min()};
    const T sign = random() % 2 == 0 ? T(1) : T(-1);
    return std::copysign(random() % 16 == 0 ? special[random() % special.size()]
                                            : std::lognormal_distribution<T>(0, 3)(random),
                         sign);
  } else {
    return {draw<typename T::value_type>(random), draw<typename T::value_type>(random)};
  }
}

template <class T>
void check_against_the_model() {
  const auto up_to = [](std::size_t end) {
    return *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, end));
  };
  std::mt19937_64 random(*rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<std::uint64_t>())));
  const auto op = static_cast<Op>(up_to(4));
  const auto present = *rc::gen::nonEmpty(rc::gen::container<std::set<int>>(rc::gen::inRange(0, 20)));
  const std::vector<int> ranks(present.begin(), present.end());
  // Mostly about a vector register's length, and now and then several of the kernel's blocks.
  const std::size_t count = up_to(up_to(16) == 0 ? 5000 / sizeof(T) : 70);

  std::vector<std::vector<std::byte>> memory;
  const auto misaligned = [&] {
    const std::size_t skipped = up_to(16);
    return memory.emplace_back(1 + skipped + count * sizeof(T)).data() + 1 + skipped;
  };
  std::vector<std::byte*> sources(ranks.size());
  std::ranges::generate(sources, misaligned);
  const std::size_t overwritten = up_to(2 * sources.size());
  const std::span out(overwritten < sources.size() ? sources[overwritten] : misaligned(), count * sizeof(T));

  const std::size_t wide_one_in = std::size_t{1} << up_to(12);
  bool overflows = false;
  std::vector<std::byte> expected(out.size());
  for (std::size_t offset = 0; offset < out.size(); offset += sizeof(T)) {
    std::vector<std::optional<T>> by_rank(ranks.back() + 1);
    for (std::size_t at = 0; at < ranks.size(); ++at)
      std::memcpy(sources[at] + offset, &by_rank[ranks[at]].emplace(draw<T>(random, wide_one_in)), sizeof(T));
    try {
      const T result = in_tree_order(op, std::move(by_rank));
      std::memcpy(expected.data() + offset, &result, sizeof(T));
    } catch (const std::overflow_error&) {
      overflows = true;
    }
  }
  const std::vector<const std::byte*> inputs(sources.begin(), sources.end());
  if (overflows) {
    RC_ASSERT_THROWS_AS(combine_tree(op, dtype_of<T>(), inputs, ranks, out), FoldFailed);
    return;
  }
  combine_tree(op, dtype_of<T>(), inputs, ranks, out);
  RC_ASSERT(hex(out) == hex(expected));
}

template <class... Types>
void check_each_type() {
  for (const auto& [dtype, property] : {std::pair(dtype_of<Types>(), &check_against_the_model<Types>)...})
    EXPECT_TRUE(rc::check(property)) << "dtype " << static_cast<int>(dtype);
}

TEST(CombineTree, IntegersEqualTheSerialModel) {
  check_each_type<bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t, std::uint16_t,
                  std::uint32_t, std::uint64_t>();
}

TEST(Combine, EveryPairOfBytesOverflowsOrIsExact) {
  const auto check = []<class T>(Op op, T a, T b) {
    const int exact = op == Op::sum ? a + b : a * b;
    const auto out = std::as_writable_bytes(std::span(&a, 1));
    try {
      combine(op, dtype_of<T>(), out.data(), std::as_bytes(std::span(&b, 1)).data(), out);
      return a == exact;
    } catch (const FoldFailed&) {
      return !std::in_range<T>(exact);
    }
  };
  for (int pair = 0; pair < 1 << 16; ++pair) {
    for (const Op op : {Op::sum, Op::prod}) {
      ASSERT_TRUE(check(op, static_cast<std::int8_t>(pair >> 8), static_cast<std::int8_t>(pair))) << pair;
      ASSERT_TRUE(check(op, static_cast<std::uint8_t>(pair >> 8), static_cast<std::uint8_t>(pair))) << pair;
    }
  }
}

TEST(CombineTree, InexactNumbersHaveTheSerialModelsBits) {
  check_each_type<float, double, std::complex<float>, std::complex<double>>();
}

}  // namespace
}  // namespace fanfold::detail
