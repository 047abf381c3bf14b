#pragma once

#include "fold/siblings.hpp"
#include "pool/cluster/host_dispatcher.hpp"
#include "pool/inbox.hpp"

namespace fanfold::detail {

/// An agent's share of one job: what it still owes, and what it has yet to report. It folds the nodes of
/// different runners where they are siblings. It has no I/O and no clock.
class AgentJob {
 public:
  AgentJob(const protocol::JobHeader& header, unsigned runners);

  /// `bytes` is the size of their items.
  void receive(Range range, std::size_t bytes);
  void add(Results results);
  void add(FoldNode node, TimePoint now);
  void add(protocol::Failed failed);
  void add(protocol::SideResult side_result);
  void give_back(Range range);
  void give_back_all();

  /// From `JobQueue::lookahead`.
  void set_lookahead(Index lookahead) { lookahead_ = lookahead; }
  Index unfinished() const { return unfinished_.count(); }
  /// How many it should give back, because tasks have turned out slower or larger than was thought.
  Index surplus() const;
  bool is_empty() const { return unfinished_.empty() && nodes_.empty() && !has_updates_; }

  bool wants_to_report(TimePoint now) const;
  /// Writes the fields of a report from the `Credit` on.
  void report(PacketWriter& out, TimePoint now);

 private:
  void finish(Range range, std::size_t bytes);
  Index depth() const;
  bool are_nodes_due(TimePoint now) const;
  void write(PacketWriter& out, Range range, const protocol::Record& record);

  protocol::JobHeader header_;
  BuiltinFold fold_;
  unsigned runners_;
  Index lookahead_ = 0;
  /// For one task, lately.
  std::size_t item_bytes_ = 0;
  std::size_t result_bytes_ = 0;

  RangeSet unfinished_;
  std::map<Index, Subtree> nodes_;
  Index tasks_in_nodes_ = 0;
  TimePoint nodes_due_;
  std::vector<std::pair<Range, protocol::Record>> ready_;
  std::map<Index, protocol::SideResult> side_results_;
  std::vector<Range> returned_;
  bool has_updates_ = false;
  TimePoint next_report_;
};

}  // namespace fanfold::detail
