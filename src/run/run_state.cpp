#include "run/run_state.hpp"

#include "base/text.hpp"
#include "fold/state.hpp"

namespace fanfold::detail {
namespace {

constexpr Index hopeless_count = 100;

Range leaves_of(Index tree, Range positions) {
  return {id_of(leaf_in(tree, positions.lo)), id_of(leaf_in(tree, positions.hi))};
}
Range positions_of(Range leaves) {
  return {position_of(TaskLeaf{leaves.lo}), position_of(TaskLeaf{leaves.hi})};
}

}  // namespace

Checkpoints checkpoints_of(const RunSpec& spec) {
  return spec.until_stderr ? Checkpoints(static_cast<Index>(spec.min_tasks)) : Checkpoints();
}

RunState::RunState(const RunSpec& spec, KeyIndex& key_index)
    : spec_(spec),
      checkpoints_(checkpoints_of(spec)),
      journaled_(!spec.run_dir.empty()),
      key_index_(key_index) {
  if (spec.until_stderr) target_.emplace(*spec.until_stderr);
  if (!key_index.is_sweep() && spec_.fold.kind != FoldKind::none) account(0);
}

RunState::Account& RunState::account(Index number) {
  while (accounts_.size() + key_index_.first_tree() <= number)
    accounts_.push_back({{spec_.fold, checkpoints_, journaled_}});
  return accounts_[number - key_index_.first_tree()];
}

template <class Change>
void RunState::change_tree(Index number, Change change) {
  Account& own = account(number);
  if (journaled_ && !std::exchange(own.is_unsaved, true)) unsaved_trees_.push_back(number);
  const Index before = own.tree.done();
  try {
    change(own.tree);
    done_ = done_ - before + own.tree.done();
    take_orders(number, own);
    if (target_ && !closed_) judge(number, own);
  } catch (const FoldFailed& error) {
    if (!key_index_.is_sweep()) throw;
    throw FoldFailed(fmt::format("for the key {}, {}", key_index_.name_of(number), error.what()));
  }
}

void RunState::add(const Results& results, bool resumed) {
  done_ += results.range.size();
  if (!journaled_ || resumed) return;
  unsaved_.pieces.push_back({results.range, results.values});
  unsaved_bytes_ += results.values.size();
}

void RunState::add(FoldNode node, bool resumed) {
  change_tree(tree_of(TaskLeaf{node.range.lo}), [&](FoldTree& tree) {
    tree.add({positions_of(node.range), std::move(node.state)},
             resumed ? FoldTree::Saved::yes : FoldTree::Saved::no);
  });
}

void RunState::add(const Failure& failure, TaskLeaf leaf) {
  record(failure, leaf);
  if (spec_.fold.kind != FoldKind::none)
    change_tree(tree_of(leaf), [leaf](FoldTree& tree) { tree.leave_out(position_of(leaf)); });
}

void RunState::add_merged(FoldNode node) {
  --merges_under_way_;
  change_tree(tree_of(TaskLeaf{node.range.lo}), [&](FoldTree& tree) {
    tree.add_merged({positions_of(node.range), std::move(node.state)});
  });
}

void RunState::record(const Failure& failure, TaskLeaf leaf) {
  failures_.emplace(leaf, failure);
  if (failure.index < hopeless_count) ++early_failures_;
  if (journaled_) unsaved_.failures.emplace_back(failure).index = id_of(leaf);
  if (!key_index_.is_sweep() || !spec_.halt.if_hopeless || position_of(leaf) >= hopeless_count) return;
  Account& own = account(tree_of(leaf));
  if (++own.early_failures < hopeless_count) return;
  own.stop_count = hopeless_count;
  expect(own, hopeless_count);
  key_index_.stop(tree_of(leaf));
}

bool RunState::is_hopeless() const { return early_failures_ == hopeless_count; }

void RunState::take_orders(Index number, Account& own) {
  FoldTree::Orders orders = own.tree.take_orders();
  merges_under_way_ += orders.merges.size();
  for (FoldTree::Merge& merge : orders.merges)
    merges_.push_back({leaves_of(number, merge.range), std::move(merge.left), std::move(merge.right)});
  for (FoldTree::Rejection& rejection : orders.rejections) {
    rejections_.push_back({leaves_of(number, rejection.range), std::move(rejection.message)});
    if (journaled_) unsaved_.dropped.push_back(rejections_.back().range);
  }
  if (own.tree.is_shape_settled() && !std::exchange(own.has_shape, true)) newly_shaped_.push_back(number);
}

std::vector<Failure> RunState::take_rejected() {
  std::vector<Failure> rejected;
  for (const auto& [range, message] : std::exchange(rejections_, {})) {
    for (TaskLeaf leaf{range.lo}; leaf < TaskLeaf{range.hi}; leaf = leaf + 1) {
      if (failures_.contains(leaf) || is_left_out(leaf)) continue;
      rejected.push_back({key_index_.task_at(leaf), FailureKind::error, message, {}});
      record(rejected.back(), leaf);
    }
  }
  for (const Index number : std::exchange(newly_shaped_, {})) key_index_.forget_tasks(number);
  return rejected;
}

void RunState::judge(Index number, Account& own) {
  while (!own.stop_count) {
    const std::optional<Index> count = own.tree.due_checkpoint();
    if (!count) return;
    const Bytes state = own.tree.fold_to_checkpoint();
    // Failed tasks fill the prefix, but say nothing of the error.
    const bool has_enough =
        !state.empty() && StateView(state.data()).header().count >= static_cast<Index>(spec_.min_tasks);
    const ErrorTarget::Verdict verdict =
        has_enough && target_ ? target_->judge(state.view()) : ErrorTarget::Verdict{};
    if (verdict.met) {
      own.stop_count = count;
      expect(own, *count);
      ++targets_met_;
      key_index_.stop(number);
      return;
    }
    if (verdict.excess) {
      const double needed = static_cast<double>(*count) * *verdict.excess * *verdict.excess;
      expect(own, static_cast<Index>(std::clamp(needed, 1.0, static_cast<double>(max_tasks))));
    }
    own.tree.pass_checkpoint();
  }
}

void RunState::expect(Account& own, Index count) {
  if (own.expected_count == 0) ++expectations_;
  expected_count_ += count - std::exchange(own.expected_count, count);
}

std::optional<Index> RunState::expected_count() const {
  if (expectations_ == 0 || expectations_ < accounts_.size()) return std::nullopt;
  return expected_count_;
}

bool RunState::target_reached() const { return (!key_index_.is_sweep() || closed_) && has_met_all_targets(); }

bool RunState::is_left_out(TaskLeaf leaf) const {
  const Index number = tree_of(leaf) - key_index_.first_tree();
  return number < accounts_.size() && position_of(leaf) >= accounts_[number].stop_count.value_or(max_tasks);
}

JournalUpdate RunState::take_unsaved() {
  for (const Index number : std::exchange(unsaved_trees_, {})) {
    account(number).is_unsaved = false;
    for (FoldNode& node : account(number).tree.take_unsaved())
      unsaved_.pieces.push_back({leaves_of(number, node.range), {std::move(node.state), {}}});
  }
  unsaved_bytes_ = 0;
  return std::exchange(unsaved_, {});
}

std::optional<Estimate> RunState::estimate() const {
  if (spec_.fold.kind == FoldKind::custom || spec_.fold.kind == FoldKind::histogram) return std::nullopt;
  std::optional<Estimate> worst;
  try {
    for (const Account& own : accounts_) {
      const Bytes state = own.tree.preview();
      const std::optional<Estimate> each =
          state.empty() ? std::nullopt : estimate_of(state.view(), spec_.fold.kind == FoldKind::mean);
      if (each && (!worst || each->standard_error >= worst->standard_error)) worst = each;
    }
  } catch (const FoldFailed&) {
    return std::nullopt;  // a sum that overflows in the preview's order may well fit in the tree's
  }
  return worst;
}

Value RunState::preview() const {
  if (spec_.fold.kind == FoldKind::custom || accounts_.empty()) return {};
  List values;
  try {
    for (const Account& own : accounts_) {
      Bytes state = own.tree.preview();
      values.items.push_back(state.empty() ? Value() : BuiltinFold(spec_.fold).finish(std::move(state)));
    }
  } catch (const FoldFailed&) {
    return {};
  }
  return value_of_run(std::move(values));
}

Value RunState::value_of_run(List values) const {
  if (key_index_.is_sweep()) return values;
  return values.items.empty() ? Value() : std::move(values.items.front());
}

void RunState::close() {
  closed_ = true;
  if (const Index last = key_index_.last_tree(); last > 0) account(last);
  std::erase_if(failures_, [this](const auto& entry) { return is_left_out(entry.first); });
  for (Index number = key_index_.first_tree(); number < accounts_.size() + key_index_.first_tree(); ++number)
    change_tree(number, [&](FoldTree& tree) { tree.close(account(number).stop_count.value_or(max_tasks)); });
}

Value RunState::take_value() {
  List values;
  for (Account& own : accounts_) values.items.push_back(own.tree.take_value());
  return value_of_run(std::move(values));
}

std::vector<Index> RunState::counts() const {
  std::vector<Index> counts;
  counts.reserve(accounts_.size());
  for (const Account& own : accounts_) counts.push_back(own.tree.done());
  return counts;
}

std::optional<std::string> RunState::target_warning(bool ran_out) const {
  if (!target_ || !(ran_out || target_reached())) return std::nullopt;
  // The first remark, and the keys that have one: of those that met the target, and of those that missed it.
  std::array<std::pair<std::string, std::vector<std::string>>, 2> remarks;
  for (Index at = 0; at < accounts_.size(); ++at) {
    const Bytes state = accounts_[at].tree.preview();
    const ErrorTarget::Verdict verdict = state.empty()
                                             ? ErrorTarget::Verdict{false, std::nullopt, "no task succeeded"}
                                             : target_->judge(state.view());
    if (verdict.remark.empty() && verdict.met) continue;
    auto& [first, keys] = remarks.at(verdict.met ? 0 : 1);
    if (keys.empty()) first = verdict.remark;
    keys.push_back(key_index_.is_sweep() ? key_index_.name_of(at + 1) : "");
  }
  const bool has_missed = !remarks[1].second.empty();
  const auto& [first, keys] = remarks.at(has_missed ? 1 : 0);
  if (keys.empty()) return std::nullopt;
  const char* what = has_missed ? "the items ran out before until_stderr was met"
                                : "until_stderr did not judge every element";
  if (!key_index_.is_sweep()) return fmt::format("{}: {}", what, first);
  return fmt::format("{} for {} of {} ({}). For {}, {}", what, keys.size(), counted(accounts_.size(), "key"),
                     listed(keys), keys.front(), first);
}

}  // namespace fanfold::detail
