// A simulated user's run: what its tasks do, which faults have hit them, and what its result must therefore
// be. A study and its disk outlive the coordinators that work on it.
#pragma once

#include <map>
#include <set>

#include "pool/cluster/range_set.hpp"
#include "run/run_state.hpp"
#include "sim/world.hpp"

namespace fanfold::detail::sim {

enum class Fate : std::uint8_t { succeeds, fails_at_first, fails, misshapen, crashes, hangs, kills_host };

class Study {
 public:
  /// Draws a random study. A task may kill its host only if the coordinator runs no tasks itself.
  Study(World& world, bool may_kill_hosts);
  /// A sum of quick tasks.
  explicit Study(Index tasks);

  Fate fate_of(Index index) const;
  Duration time_of(Index index) const;
  Value result_of(Index index) const;
  Bytes lift(Index index) const;
  void merge(Bytes& left, ByteView right) const;

  /// `counted` has the tasks that were given an outcome. The run state has been closed.
  void check(RunState& run_state, const RangeSet& counted, bool halted) const;

  RunSpec spec;
  Index count = 0;
  bool is_finished = false;
  /// The journal, by each piece's first task.
  std::map<Index, Piece> disk;

  // The faults that excuse the failure of a healthy task.
  std::map<Index, unsigned> runners_lost;
  std::set<Index> frozen;
  /// For each host that was lost, the tasks that it had ever been given.
  std::vector<RangeSet> hosts_lost;

 private:
  void check_failure(const Failure& failure, bool halted) const;
  Index serial_count(const RunState& run_state) const;
  Bytes serial_fold(Range range, const RangeSet& included) const;

  std::uint64_t salt_ = 0;
  Duration task_time_ = 200us;
  std::map<Index, Fate> fates_;
};

}  // namespace fanfold::detail::sim
