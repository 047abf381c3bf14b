#include "map/ledger.hpp"

#include "base/text.hpp"
#include "fold/state.hpp"

namespace fanfold::detail {
namespace {

constexpr Index hopeless_count = 100;

}  // namespace

Checkpoints checkpoints_of(const RunSpec& spec) {
  return spec.until_stderr ? Checkpoints(static_cast<Index>(spec.min_tasks)) : Checkpoints();
}

Ledger::Ledger(const RunSpec& spec)
    : kind_(spec.fold.kind),
      journaled_(!spec.run_dir.empty()),
      least_results_(static_cast<Index>(spec.min_tasks)) {
  if (kind_ != FoldKind::none) tree_.emplace(spec.fold, checkpoints_of(spec), journaled_);
  if (spec.until_stderr) target_.emplace(*spec.until_stderr);
}

void Ledger::add(const Results& results, bool resumed) {
  collected_ += results.range.size();
  if (!journaled_ || resumed) return;
  unsaved_.pieces.push_back({results.range, results.values});
  unsaved_bytes_ += results.values.size();
}

void Ledger::add(FoldNode node, bool resumed) {
  tree_->add(std::move(node), resumed ? FoldTree::Saved::yes : FoldTree::Saved::no);
  follow_tree();
}

void Ledger::add(const Failure& failure) {
  record(failure);
  if (!tree_) return;
  tree_->leave_out(failure.index);
  follow_tree();
}

void Ledger::add_merged(FoldNode node) {
  tree_->add_merged(std::move(node));
  follow_tree();
}

void Ledger::record(const Failure& failure) {
  failures_.emplace(failure.index, failure);
  if (failure.index < hopeless_count) ++early_failures_;
  if (journaled_) unsaved_.failures.push_back(failure);
}

bool Ledger::is_hopeless() const { return early_failures_ == hopeless_count; }

void Ledger::follow_tree() {
  FoldTree::Orders orders = tree_->take_orders();
  for (FoldTree::Merge& merge : orders.merges) merges_.push_back(std::move(merge));
  for (const auto& [range, message] : orders.rejections) {
    if (journaled_) unsaved_.dropped.push_back(range);
    for (Index index = range.lo; index < range.hi; ++index) {
      if (failures_.contains(index)) continue;
      rejected_.push_back({index, FailureKind::error, message, {}});
      record(rejected_.back());
    }
  }
  if (target_ && !closed_) judge();
}

void Ledger::judge() {
  while (!stop_count_) {
    const std::optional<Index> count = tree_->due_checkpoint();
    if (!count) return;
    const Bytes state = tree_->fold_to_checkpoint();
    // Failed tasks fill the prefix, but say nothing of the error.
    const bool has_enough = !state.empty() && StateView(state.data()).header().count >= least_results_;
    const ErrorTarget::Verdict verdict = has_enough ? target_->judge(state.view()) : ErrorTarget::Verdict{};
    if (verdict.excess) {
      const double needed = static_cast<double>(*count) * *verdict.excess * *verdict.excess;
      expected_count_ = static_cast<Index>(std::min(needed, static_cast<double>(most_tasks)));
    }
    if (verdict.met) {
      stop_count_ = count;
    } else {
      tree_->pass_checkpoint();
    }
  }
}

JournalUpdate Ledger::take_unsaved() {
  if (tree_) {
    for (FoldNode& node : tree_->take_unsaved())
      unsaved_.pieces.push_back({node.range, {std::move(node.state), {}}});
  }
  unsaved_bytes_ = 0;
  return std::exchange(unsaved_, {});
}

std::optional<Estimate> Ledger::estimate() const {
  if (!tree_ || kind_ == FoldKind::custom || kind_ == FoldKind::histogram) return std::nullopt;
  try {
    const Bytes state = tree_->preview();
    if (!state.empty()) return estimate_of(state.view(), kind_ == FoldKind::mean);
  } catch (const FoldFailed&) {
    // A sum that overflows in the preview's order may well fit in the tree's.
  }
  return std::nullopt;
}

void Ledger::close() {
  closed_ = true;
  if (!tree_) return;
  const Index count = stop_count();
  failures_.erase(failures_.lower_bound(count), failures_.end());
  tree_->close(count);
  follow_tree();
}

std::optional<std::string> Ledger::target_warning(bool ran_out) const {
  if (!target_ || !(ran_out || target_reached())) return std::nullopt;
  const Bytes state = tree_->preview();
  const auto verdict = state.empty() ? ErrorTarget::Verdict{false, std::nullopt, "no task succeeded"}
                                     : target_->judge(state.view());
  if (verdict.remark.empty() && verdict.met) return std::nullopt;
  if (verdict.met) return text("until_stderr did not judge every element: {}", verdict.remark);
  return text("the items ran out before until_stderr was met: {}", verdict.remark);
}

}  // namespace fanfold::detail
