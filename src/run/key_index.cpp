#include "run/key_index.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace fanfold::detail {

KeyIndex::Key& KeyIndex::key_of(Index tree) {
  if (keys_.size() < tree) keys_.resize(tree);
  return keys_[tree - 1];
}

void KeyIndex::add_key(std::string name) {
  const std::lock_guard lock(mutex_);
  key_of(++key_count_).name = std::move(name);
}

Index KeyIndex::draw(Index key, Index task) {
  const std::lock_guard lock(mutex_);
  Key& own = key_of(key + 1);
  const auto position = static_cast<std::uint32_t>(own.drawn++);
  if (!own.is_forgotten) {
    Stride* last = own.strides.empty() ? nullptr : &own.strides.back();
    if (last != nullptr && last->position + 1 == position)
      last->step = static_cast<std::uint32_t>(task) - last->task;
    if (last == nullptr || last->task + Index{last->step} * (position - last->position) != task)
      own.strides.push_back({position, static_cast<std::uint32_t>(task)});
  }
  return place_in(key + 1, position);
}

void KeyIndex::set_period(Index items) {
  const std::lock_guard lock(mutex_);
  period_ = items;
}

Index KeyIndex::items_beside(Index place) {
  const std::lock_guard lock(mutex_);
  return key_of(tree_at(place)).drawn;
}

bool KeyIndex::is_left_out(Index place) {
  const std::lock_guard lock(mutex_);
  return key_of(tree_at(place)).has_stopped;
}

Range KeyIndex::give_turns(std::vector<Entry> entries) {
  const std::lock_guard lock(mutex_);
  const Range range{next_turn_, next_turn_ + entries.size()};
  next_turn_ = range.hi;
  turns_.emplace(range.lo, Turns{std::move(entries), range.size()});
  return range;
}

void KeyIndex::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
}

Index KeyIndex::key_count() {
  const std::lock_guard lock(mutex_);
  return key_count_;
}

std::string KeyIndex::name_of(Index tree) {
  const std::lock_guard lock(mutex_);
  return tree <= key_count_ ? excerpt(key_of(tree).name) : fmt::format("number {}", tree);
}

std::vector<std::string> KeyIndex::names() {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> all;
  all.reserve(keys_.size());
  for (const Key& key : keys_) all.push_back(key.name);
  return all;
}

KeyIndex::Entry KeyIndex::at(Index turn) {
  const std::lock_guard lock(mutex_);
  const auto holder = std::prev(turns_.upper_bound(turn));
  return holder->second.entries.at(turn - holder->first);
}

KeyIndex::Entry KeyIndex::settle(Index turn) {
  const std::lock_guard lock(mutex_);
  const auto holder = std::prev(turns_.upper_bound(turn));
  last_settled_ = std::exchange(holder->second.entries.at(turn - holder->first), {});
  if (--holder->second.unsettled == 0) turns_.erase(holder);
  return last_settled_;
}

Index KeyIndex::item_of(Index task) {
  const std::lock_guard lock(mutex_);
  return period_ == 0 ? task : task % period_;
}

Index KeyIndex::task_at(Index place) {
  const std::lock_guard lock(mutex_);
  if (place == last_settled_.place) return last_settled_.task;
  const Key& key = key_of(tree_at(place));
  const Index position = position_at(place) % key.drawn;
  const Stride& stride = *std::prev(std::ranges::upper_bound(key.strides, position, {}, &Stride::position));
  return stride.task + stride.step * (position - stride.position) + position_at(place) / key.drawn * period_;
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

KeyIndex::Unsettled KeyIndex::unsettled(std::size_t max_listed) {
  const std::lock_guard lock(mutex_);
  Unsettled found{.any_counts = !is_closed_};
  for (const auto& [first, turns] : turns_) {
    for (Index turn = first; turn < first + turns.entries.size(); ++turn) {
      const Index place = turns.entries[turn - first].place;
      if (place == 0) continue;
      if (!key_of(tree_at(place)).has_stopped) {
        found.any_counts = true;
      } else if (found.left_out.size() < max_listed) {
        found.left_out.push_back(turn);
      }
    }
  }
  return found;
}

}  // namespace fanfold::detail
