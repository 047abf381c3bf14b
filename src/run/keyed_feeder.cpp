// The feeder of a sweep. It holds items back until the pool wants them, because by then their keys may have
// met the target, and their tasks need not run.
#include <algorithm>

#include "run/feeder.hpp"
#include "run/spot_check.hpp"

namespace fanfold::detail {
namespace {

// How many tasks one call may examine. Most may be skipped, and the caller's thread must still get back to
// its progress bar.
constexpr std::size_t max_examined = 1U << 16U;

class KeyedFeeder final : public Feeder {
 public:
  using Feeder::Feeder;

  void draw_block() override {
    block_.reset(max_items_per_block, run_.input != nullptr);
    const bool has_more = items_.fill(block_);
    const Index count = count_tasks(drawn_ + block_.size(), run_.spec);
    for (std::string& name : block_.take_new_keys()) key_index_.add_key(std::move(name));
    if (run_.spot_check != nullptr) run_.spot_check->capture_items(drawn_, block_);
    auto key = block_.keys().begin();
    for (Packet& item : block_.split()) {
      const KeyIndex::Entry entry{drawn_, key_index_.add_item(*key++, drawn_)};
      ++drawn_;
      if (repeats_ || !(has_stopped(entry.leaf) || covers(run_.settled, entry.leaf)))
        waiting_.push_back({entry, std::move(item)});
    }
    if (run_.input != nullptr) run_.input->add(block_.digests());
    if (has_more) return;
    total_ = count;
    key_index_.set_period(drawn_);
    if (run_.input != nullptr) run_.input->repeat_until(count);
  }

  void feed_when_wanted(TimePoint deadline) override {
    ItemDemand item_demand = run_.pool.wait_for_item_demand(run_.job, 0, {});
    // The portion doubles while the pool takes it at once, and halves when the pool is full. That keeps the
    // pool's queue short, and with it the number of tasks that may have to be withdrawn.
    if (item_demand == ItemDemand::now && was_full_) portion_ = std::min(2 * portion_, max_items_per_block);
    if (item_demand == ItemDemand::later) {
      portion_ = std::max<std::size_t>(portion_ / 2, 1);
      item_demand = run_.pool.wait_for_item_demand(run_.job, 0, deadline);
    }
    was_full_ = false;
    is_done_ = item_demand == ItemDemand::never;
    if (item_demand == ItemDemand::now && !total_ && (repeats_ || waiting_.empty())) draw_block();
    if (item_demand == ItemDemand::now && (total_ || !repeats_)) push_portion();
    while (!waiting_.empty() && has_stopped(waiting_.front().entry.leaf)) waiting_.pop_front();
    if (!total_ || !waiting_.empty()) return;
    is_done_ = true;
    key_index_.close();
    run_.pool.complete(run_.job);
  }

 private:
  struct Waiting {
    KeyIndex::Entry entry;
    Packet item;
  };

  bool has_stopped(TaskLeaf leaf) const { return key_index_.has_stopped(tree_number_of(leaf)); }

  void push_portion() {
    block_.reset(portion_);
    std::vector<KeyIndex::Entry> entries;
    for (std::size_t examined = 0; !block_.full() && !waiting_.empty() && examined < max_examined;
         ++examined) {
      auto [entry, item] = std::move(waiting_.front());
      waiting_.pop_front();
      if (has_stopped(entry.leaf)) continue;
      if (!repeats_ || !covers(run_.settled, entry.leaf)) {
        block_.add_as_task(entry.task, item);
        entries.push_back(entry);
      }
      if (repeats_ && entry.task + drawn_ < total_)
        waiting_.push_back(
            {{entry.task + drawn_, entry.leaf + key_index_.item_count(tree_number_of(entry.leaf))},
             std::move(item)});
    }
    if (entries.empty()) return;
    was_full_ = entries.size() == portion_;
    const Range pool_indices = key_index_.submit(std::move(entries));
    run_.pool.push(run_.job, pool_indices, block_, pool_indices.lo);
  }

  KeyIndex& key_index_ = run_.key_index;
  const bool repeats_ = run_.spec.repeat > 1;
  /// When the input repeats, an item that is submitted goes to the back of the queue again, for its next
  /// task.
  std::deque<Waiting> waiting_;
  std::size_t portion_ = 1;
  bool was_full_ = false;
};

}  // namespace

std::unique_ptr<Feeder> keyed_feeder(const RunContext& run, ItemSource& items) {
  return std::make_unique<KeyedFeeder>(run, items);
}

}  // namespace fanfold::detail
