#include "fold/tree.hpp"

#include "base/text.hpp"
#include "fold/custom.hpp"
#include "fold/shape.hpp"
#include "fold/siblings.hpp"

namespace fanfold::detail {
namespace {

constexpr Index root_size = max_tasks + 1;

Index largest_aligned(Index lo, Index limit) {
  const Index fitting = std::bit_floor(limit - lo);
  return lo == 0 ? fitting : std::min(fitting, lo & -lo);
}

}  // namespace

FoldTree::FoldTree(const FoldSpec& spec, Checkpoints checkpoints, bool journaled)
    : custom_(spec.kind == FoldKind::custom), fold_(spec), checkpoints_(checkpoints), journaled_(journaled) {}

void FoldTree::add(FoldNode node, Saved saved) {
  done_ += node.range.size();
  Blob aligned = Blob::own(std::move(node.state).release());
  insert(node.range.lo,
         {node.range.hi, std::move(aligned), node.range.size(), journaled_, saved == Saved::yes});
}

void FoldTree::leave_out(Index failed) { insert(failed, {failed + 1}); }

void FoldTree::add_merged(FoldNode node) {
  const auto left = nodes_.find(node.range.lo);
  --merges_under_way_;
  const auto right = std::next(left);
  save_if_parent_cannot(*left, *right);
  join(left->second, right->second, std::move(node.state));
  nodes_.erase(right);
  climb(left);
}

void FoldTree::insert(Index lo, Node node) {
  const auto at = nodes_.emplace(lo, std::move(node)).first;
  reject_if_misshapen(at);
  std::optional<Position> first_success;
  for (auto next = at; next != nodes_.end() && next->first == settled_; ++next) {
    settled_ = next->second.hi;
    if (!first_success && next->second.done > 0) first_success = next;
  }
  if (first_success && first_shape_.empty() && !custom_) return fix_shape(*first_success);
  climb(at);
}

void FoldTree::fix_shape(Position first) {
  const ByteView state = first->second.state.view();
  first_shape_ = Bytes(state.first(StateView(state.data()).prefix_size()));
  std::vector<Index> starts;
  for (auto at = nodes_.begin(); at != nodes_.end(); ++at) {
    reject_if_misshapen(at);
    starts.push_back(at->first);
  }
  for (const Index lo : starts) {
    if (const auto at = nodes_.find(lo); at != nodes_.end()) climb(at);
  }
}

void FoldTree::reject_if_misshapen(Position at) {
  Node& node = at->second;
  if (first_shape_.empty() || node.done == 0 ||
      BuiltinFold::same_shape(first_shape_.view(), node.state.view())) {
    return;
  }
  const Range range{at->first, node.hi};
  const StateView own(node.state.view().data());
  const StateView first(first_shape_.data());
  orders_.rejections.push_back(
      {range, fmt::format("its result is {}, but the first successful task's is {}{}", describe_shape(own),
                          describe_shape(first), explain_mismatch(own, first))});
  std::erase_if(unsaved_, [range](const FoldNode& part) { return range.contains(part.range.lo); });
  done_ -= node.done;
  node = {node.hi};
}

void FoldTree::climb(Position at) {
  merge_siblings(nodes_, at, checkpoints_, last_passed_,
                 [this](Entry& left, Entry& right) { return try_merge(left, right); });
}

bool FoldTree::try_merge(Entry& left, Entry& right) {
  Node& a = left.second;
  Node& b = right.second;
  if (a.merging || b.merging) return false;
  const bool both = a.done > 0 && b.done > 0;
  if (both && custom_) {
    a.merging = b.merging = true;
    ++merges_under_way_;
    orders_.merges.push_back({{left.first, b.hi}, a.state, b.state});
    return false;
  }
  if (both && !BuiltinFold::same_shape(a.state.view(), b.state.view())) return false;

  save_if_parent_cannot(left, right);
  if (!both) {
    join(a, b, a.done > 0 ? a.state : b.state);
    return true;
  }
  Bytes state = std::move(a.state).release();
  try {
    fold_.merge(state, b.state.view());
  } catch (const Error&) {
    a.state = Blob::own(std::move(state));
    throw;
  }
  join(a, b, Blob::own(std::move(state)));
  return true;
}

void FoldTree::save_if_parent_cannot(Entry& left, Entry& right) {
  if (left.second.storable && right.second.storable && !checkpoints_.split({left.first, right.second.hi}))
    return;
  for (Entry* child : {&left, &right}) {
    Node& node = child->second;
    if (node.storable && !node.saved) unsaved_.push_back({{child->first, node.hi}, node.state});
    node.storable = false;
  }
}

void FoldTree::join(Node& left, const Node& right, Blob state) {
  left = {right.hi, std::move(state), left.done + right.done, left.storable};
}

std::optional<Index> FoldTree::due_checkpoint() {
  for (Index count = 0; (count = checkpoints_.after(last_passed_)) <= settled_; pass_checkpoint()) {
    // An earlier run without this checkpoint may have stored a node that spans it. The checkpoint is then
    // skipped.
    if (std::prev(nodes_.lower_bound(count))->second.hi == count) return count;
  }
  return std::nullopt;
}

Bytes FoldTree::fold_to_checkpoint() const {
  Bytes rest;
  const auto end = nodes_.lower_bound(checkpoints_.after(last_passed_));
  for (auto at = std::make_reverse_iterator(end); at != nodes_.rend(); ++at) {
    if (at->second.done == 0) continue;
    Bytes state(at->second.state.view());
    if (!rest.empty()) fold_.merge(state, rest.view());
    rest = std::move(state);
  }
  return rest;
}

void FoldTree::pass_checkpoint() {
  last_passed_ = checkpoints_.after(last_passed_);
  climb(std::prev(nodes_.upper_bound(last_passed_)));
}

std::vector<FoldNode> FoldTree::take_unsaved() {
  for (auto& [lo, node] : nodes_) {
    if (node.storable && !std::exchange(node.saved, true)) unsaved_.push_back({{lo, node.hi}, node.state});
  }
  return std::exchange(unsaved_, {});
}

Bytes FoldTree::preview() const {
  Bytes total;
  for (const auto& [lo, node] : nodes_) {
    if (node.done == 0) continue;
    if (total.empty()) {
      total = Bytes(node.state.view());
    } else if (BuiltinFold::same_shape(total.view(), node.state.view())) {
      fold_.merge(total, node.state.view());
    }
  }
  return total;
}

void FoldTree::close(Index count) {
  for (auto at = nodes_.lower_bound(count); at != nodes_.end(); at = nodes_.erase(at))
    done_ -= at->second.done;
  settled_ = std::min(settled_, count);
  checkpoints_ = {};
  for (auto& entry : nodes_) entry.second.storable = false;
  // A tree padded with empty leaves folds exactly as the tree over fewer tasks does.
  while (settled_ < root_size) {
    const auto next = nodes_.lower_bound(settled_);
    insert(settled_, {settled_ + largest_aligned(settled_, next == nodes_.end() ? root_size : next->first)});
  }
  for (Index lo = 0; lo < root_size; lo = std::prev(nodes_.upper_bound(lo))->second.hi)
    climb(nodes_.find(lo));
}

Value FoldTree::take_value() {
  Node& root = nodes_.begin()->second;
  if (root.done == 0) return {};
  return custom_ ? custom_value(root.state) : fold_.finish(std::move(root.state).release());
}

}  // namespace fanfold::detail
