#include "run/key_index.hpp"

#include <utility>

#include "base/text.hpp"

namespace fanfold::detail {

KeyIndex::Key& KeyIndex::key_of(Index tree) {
  while (keys_.size() + first_tree() <= tree) keys_.emplace_back();
  return keys_[tree - first_tree()];
}

void KeyIndex::add_key(std::string name) {
  const std::lock_guard lock(mutex_);
  key_of(++last_tree_).name = std::move(name);
}

TaskLeaf KeyIndex::add_item(Index key, Index task) {
  const std::lock_guard lock(mutex_);
  Key& state = key_of(key + 1);
  const auto position = static_cast<std::uint32_t>(state.drawn++);
  if (!state.is_forgotten) {
    Stride* last = state.strides.empty() ? nullptr : &state.strides.back();
    if (last != nullptr && last->position + 1 == position)
      last->step = static_cast<std::uint32_t>(task) - last->task;
    if (last == nullptr || last->task + Index{last->step} * (position - last->position) != task)
      state.strides.push_back({position, static_cast<std::uint32_t>(task)});
  }
  return leaf_in(key + 1, position);
}

void KeyIndex::set_period(Index items) {
  const std::lock_guard lock(mutex_);
  period_ = items;
}

Index KeyIndex::item_count(Index tree) {
  const std::lock_guard lock(mutex_);
  return key_of(tree).drawn;
}

bool KeyIndex::has_stopped(Index tree) {
  const std::lock_guard lock(mutex_);
  return key_of(tree).has_stopped;
}

Range KeyIndex::submit(std::vector<Entry> entries) {
  const std::lock_guard lock(mutex_);
  const Range range{submitted_, submitted_ + entries.size()};
  submitted_ = range.hi;
  batches_.emplace(range.lo, Batch{std::move(entries), range.size()});
  return range;
}

void KeyIndex::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
}

Index KeyIndex::last_tree() {
  const std::lock_guard lock(mutex_);
  return last_tree_;
}

std::string KeyIndex::name_of(Index tree) {
  const std::lock_guard lock(mutex_);
  return tree <= last_tree_ ? excerpt(key_of(tree).name) : fmt::format("number {}", tree);
}

std::optional<std::vector<std::string>> KeyIndex::names() {
  if (!is_sweep_) return std::nullopt;
  const std::lock_guard lock(mutex_);
  std::vector<std::string> all;
  all.reserve(keys_.size());
  for (const Key& key : keys_) all.push_back(key.name);
  return all;
}

KeyIndex::Entry KeyIndex::at(PoolIndex index) {
  const auto number = static_cast<Index>(index);
  if (!is_sweep_) return {number, TaskLeaf{number}};
  const std::lock_guard lock(mutex_);
  const auto batch = std::prev(batches_.upper_bound(number));
  return batch->second.entries.at(number - batch->first);
}

KeyIndex::Entry KeyIndex::settle(PoolIndex index) {
  const auto number = static_cast<Index>(index);
  if (!is_sweep_) return {number, TaskLeaf{number}};
  const std::lock_guard lock(mutex_);
  const auto batch = std::prev(batches_.upper_bound(number));
  last_settled_ = std::exchange(batch->second.entries.at(number - batch->first), {});
  if (--batch->second.unsettled == 0) batches_.erase(batch);
  return last_settled_;
}

Index KeyIndex::item_of(Index task) {
  const std::lock_guard lock(mutex_);
  return period_ == 0 ? task : task % period_;
}

Index KeyIndex::task_at(TaskLeaf leaf) {
  if (!is_sweep_) return position_of(leaf);
  const std::lock_guard lock(mutex_);
  if (leaf == last_settled_.leaf) return last_settled_.task;
  const Key& key = key_of(tree_number_of(leaf));
  const Index position = position_of(leaf) % key.drawn;
  const Stride& stride = *std::prev(std::ranges::upper_bound(key.strides, position, {}, &Stride::position));
  return stride.task + stride.step * (position - stride.position) + position_of(leaf) / key.drawn * period_;
}

void KeyIndex::forget_tasks(Index tree) {
  const std::lock_guard lock(mutex_);
  key_of(tree).is_forgotten = true;
  key_of(tree).strides = std::vector<Stride>();
}

void KeyIndex::stop(Index tree) {
  const std::lock_guard lock(mutex_);
  key_of(tree).has_stopped = has_stopped_any_ = true;
}

KeyIndex::Pending KeyIndex::pending(std::size_t max_listed) {
  if (!has_stopped_any_) return {.any_counts = true};
  const std::lock_guard lock(mutex_);
  Pending found{.any_counts = !is_closed_};
  for (const auto& [first, batch] : batches_) {
    for (std::size_t offset = 0; offset < batch.entries.size(); ++offset) {
      const TaskLeaf leaf = batch.entries[offset].leaf;
      if (leaf == TaskLeaf{}) continue;
      if (!key_of(tree_number_of(leaf)).has_stopped) {
        found.any_counts = true;
      } else if (found.unwanted.size() < max_listed) {
        found.unwanted.push_back(PoolIndex{first + offset});
      }
    }
  }
  return found;
}

}  // namespace fanfold::detail
