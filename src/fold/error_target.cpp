#include "fold/error_target.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "fold/flatten.hpp"
#include "fold/mean.hpp"
#include "fold/shape.hpp"

namespace fanfold::detail {
namespace {

Bytes checked_limits(const Value& target) {
  Bytes limits;
  try {
    limits = flatten(target, NumberKind::real);
  } catch (const InvalidInput&) {
    throw InvalidInput("until_stderr must be a number, or be shaped like a task's result");
  }
  const StateView view(limits.data());
  const auto* limit = reinterpret_cast<const double*>(view.numbers());
  for (const Leaf& leaf : view.leaves()) {
    if (leaf.kind == NumberKind::complex) throw InvalidInput("until_stderr must be real, not complex");
    for (const double* end = limit + leaf.elements; limit != end; ++limit) {
      if (!(*limit > 0)) throw InvalidInput(fmt::format("until_stderr must be above 0, not {}", *limit));
    }
  }
  return limits;
}

std::string list_elements(StateView state, const std::vector<std::size_t>& elements) {
  constexpr std::size_t max_listed = 10;
  std::string list;
  for (std::size_t index = 0; index < std::min(elements.size(), max_listed); ++index) {
    list += (index > 0 ? ", " : "") + describe_element(state, elements[index]);
  }
  return elements.size() > max_listed ? fmt::format("{} and {} more", list, elements.size() - max_listed)
                                      : list;
}

}  // namespace

ErrorTarget::ErrorTarget(const Value& target)
    : limits_(checked_limits(target)), shaped_(!is_one_number(StateView(limits_.data()))) {}

ErrorTarget::Verdict ErrorTarget::judge(ByteView mean_state) const {
  const StateView state(mean_state.data());
  const StateView limits(limits_.data());
  if (shaped_ && !is_target_for(limits, state)) {
    throw FoldFailed(fmt::format("until_stderr is {}, but the tasks return {}{}", describe_shape(limits),
                                 describe_shape(state), explain_mismatch(limits, state)));
  }
  if (state.header().count < 2) return {false, std::nullopt, "one result has no standard error"};

  Verdict verdict;
  std::vector<std::size_t> unvaried;
  std::optional<std::size_t> worst_miss;
  const std::vector<ElementError> errors = element_errors(mean_state);
  const auto limit_of = [&](std::size_t element) {
    return reinterpret_cast<const double*>(limits.numbers())[shaped_ ? element : 0];
  };
  for (std::size_t element = 0; element < errors.size(); ++element) {
    const double error = errors[element].standard_error;
    const double limit = limit_of(element);
    if (shaped_ && std::isinf(limit)) continue;
    if (std::isnan(error)) {
      throw FoldFailed(fmt::format(
          "the standard error of {} is NaN, so until_stderr can never be met: a task returned NaN "
          "or infinity",
          describe_element(state, element)));
    }
    if (error == 0) {
      unvaried.push_back(element);
      continue;
    }
    if (error > limit && (!worst_miss || error / limit > verdict.excess)) worst_miss = element;
    verdict.excess = std::max(verdict.excess.value_or(0), error / limit);
  }

  verdict.met = !worst_miss && (shaped_ ? unvaried.empty() : verdict.excess.has_value());
  if (worst_miss) {
    verdict.remark = fmt::format("the standard error of {} is {:.3g}, above the target of {}",
                                 describe_element(state, *worst_miss), errors[*worst_miss].standard_error,
                                 limit_of(*worst_miss));
  } else if (!unvaried.empty()) {
    verdict.remark = fmt::format("{} did not vary in {}", list_elements(state, unvaried),
                                 counted(state.header().count, "task"));
  }
  return verdict;
}

std::optional<Estimate> estimate_of(ByteView state, bool is_mean) {
  if (is_mean) {
    const std::vector<ElementError> errors = element_errors(state);
    const auto worst = std::max_element(errors.rbegin(), errors.rend(), [](const auto& a, const auto& b) {
      return a.standard_error < b.standard_error;
    });
    if (worst == errors.rend()) return std::nullopt;
    if (std::isnan(worst->standard_error)) return Estimate{worst->mean, std::nullopt};
    return Estimate{worst->mean, worst->standard_error};
  }
  const auto leaves = StateView(state.data()).leaves();
  if (leaves.empty() || leaves.back().elements == 0) return std::nullopt;
  const NumberKind kind = leaves.back().kind;
  const std::byte* last = state.data() + state.size() - (kind == NumberKind::complex ? 16 : 8);
  if (kind != NumberKind::integer) return Estimate{*reinterpret_cast<const double*>(last), std::nullopt};
  return Estimate{static_cast<double>(*reinterpret_cast<const std::int64_t*>(last)), std::nullopt};
}

}  // namespace fanfold::detail
