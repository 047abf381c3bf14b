#pragma once

#include <any>
#include <iterator>

#include "fanfold/folds.hpp"
#include "fanfold/options.hpp"
#include "fanfold/task.hpp"

namespace fanfold {

struct RunSummary {
  /// How many tasks are in the value.
  Index done = 0;
  std::vector<Failure> failures;
  StopReason stop_reason = StopReason::complete;
  std::uint64_t seed = 0;
  /// They are printed on standard error as well.
  std::vector<std::string> warnings;
};

template <class V>
struct Run : RunSummary {
  V value;
};

/// A fold's value is empty if no task succeeded.
template <class Result, class Fold>
using FoldedRun = Run<std::optional<Folded<Result, Fold>>>;
/// The results in input order. A failed task's is empty.
template <class Result>
using CollectedRun = Run<std::vector<std::optional<Result>>>;

class TasksFailed : public Error {
 public:
  template <class V>
  TasksFailed(const std::string& message, Run<V> run)
      : Error(message),
        summary_(std::make_shared<RunSummary>(run)),
        run_(std::make_shared<std::any>(std::make_shared<Run<V>>(std::move(run)))) {}

  const RunSummary& summary() const { return *summary_; }
  /// All that succeeded. `RunType` is what the call would have returned.
  template <class RunType>
  const RunType& run() const {
    return *std::any_cast<std::shared_ptr<RunType>>(*run_);
  }

 private:
  std::shared_ptr<const RunSummary> summary_;
  std::shared_ptr<const std::any> run_;
};

/// The items 0 to `count` - 1.
class Indices {
 public:
  struct Iterator {
    Index index;
    Index operator*() const { return index; }
    void operator++() { ++index; }
    bool operator==(const Iterator&) const = default;
  };

  explicit Indices(Index count) : count_(count) {}
  static Iterator begin() { return {0}; }
  Iterator end() const { return {count_}; }
  Index size() const { return count_; }

 private:
  Index count_;
};

namespace detail {

class Coordinator;

/// A function is given either as it is, for a fork to call, or by its name.
struct TaskFunction {
  ErasedFunction function;
  std::string name;
  std::string version;
};

struct ErasedRun {
  TaskFunction task;
  FoldChoice fold;
  TaskFunction merge;
  std::optional<Index> size;
  std::function<std::optional<Value>()> next_item;
  std::function<void(Index, const Value&)> keep_result;
};

/// Without a pool, it forks one.
Run<Value> run_erased(Coordinator* pool, const ErasedRun& run, const RunOptions& options);
std::string describe_failures(const RunSummary& run);

template <class Items>
using ItemOf = std::remove_cvref_t<decltype(*std::begin(std::declval<Items&>()))>;

template <class Function>
inline constexpr bool is_named = false;
template <class Signature>
inline constexpr bool is_named<Task<Signature>> = true;

template <class... Arguments, class Function>
TaskFunction refer_to(Function& function) {
  TaskFunction reference{erase<Arguments...>(std::ref(function)), {}, {}};
  if constexpr (is_named<std::remove_const_t<Function>>) {
    reference.name = function.name();
    reference.version = function.version();
  }
  return reference;
}

template <class Item, class Function, class Items>
ErasedRun describe_run(Function& function, Items& items) {
  ErasedRun run;
  run.task = refer_to<Item>(function);
  if constexpr (requires { std::size(items); }) run.size = std::size(items);
  // The iterator moves on only when the next item is wanted, since that may block.
  auto position = std::make_shared<decltype(std::begin(items))>(std::begin(items));
  run.next_item = [&items, position, started = false]() mutable -> std::optional<Value> {
    if (std::exchange(started, true)) ++*position;
    if (*position == std::end(items)) return std::nullopt;
    return to_value<Item>(static_cast<Item>(**position));
  };
  return run;
}

template <class V>
Run<V> conclude(RunSummary summary, V value, const RunOptions& options) {
  Run<V> run{std::move(summary), std::move(value)};
  if (run.failures.empty() || options.on_error == OnError::skip || run.stop_reason == StopReason::interrupted)
    return run;
  const std::string message = describe_failures(run);
  throw TasksFailed(message, std::move(run));
}

template <class Item, class Function, class Items>
auto collect(Coordinator* pool, Function& function, Items& items, const RunOptions& options) {
  using Result = ResultOf<Function, Item>;
  std::vector<std::optional<Result>> results;
  ErasedRun run = describe_run<Item>(function, items);
  run.keep_result = [&results](Index index, const Value& result) {
    if (index >= results.size()) results.resize(index + 1);
    results[index].emplace(from_value<Result>(result));
  };
  Run<Value> erased = run_erased(pool, run, options);
  const Index last_failed = erased.failures.empty() ? 0 : erased.failures.back().index + 1;
  results.resize(std::max<Index>(results.size(), run.size.value_or(last_failed)));
  return conclude(std::move(erased), std::move(results), options);
}

template <class Item, class Function, class Items, class Fold>
auto fold(Coordinator* pool, Function& function, Items& items, Fold& how, const RunOptions& options) {
  using Result = ResultOf<Function, Item>;
  using Kind = std::remove_const_t<Fold>;
  ErasedRun run = describe_run<Item>(function, items);
  if constexpr (BuiltIn<Kind>) {
    run.fold = how;
  } else {
    run.fold = CustomFold{};
    run.merge = refer_to<Result, Result>(how);
  }
  Run<Value> erased = run_erased(pool, run, options);
  std::optional<Folded<Result, Kind>> value;
  if (erased.done > 0) value.emplace(read_folded<Result, Kind>(erased.value));
  return conclude(std::move(erased), std::move(value), options);
}

}  // namespace detail

/// Calls `function` on each item, in forks of this process, and returns a `CollectedRun`. The function may
/// use whatever the caller had set up, but not its threads or locks.
template <class Function, class Items>
auto run(Function function, Items&& items, const RunOptions& options = {}) {
  return detail::collect<detail::ItemOf<Items>>(nullptr, function, items, options);
}

/// The same, with the results folded into a `FoldedRun`.
template <class Function, class Items, FoldOf<detail::ResultOf<Function, detail::ItemOf<Items>>> Fold>
auto run(Function function, Items&& items, Fold fold, const RunOptions& options = {}) {
  return detail::fold<detail::ItemOf<Items>>(nullptr, function, items, fold, options);
}

}  // namespace fanfold
