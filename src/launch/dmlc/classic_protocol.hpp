// The tracker's side of the rabit protocol, which XGBoost uses up to version 2.0.
#pragma once

#include <set>

#include "launch/dmlc/client.hpp"

namespace fanfold::detail {

/// The tracker links the workers into a tree and a ring, one worker at a time in rank order. Each worker
/// connects to its neighbours of lower rank, whose ports are known by then, and later accepts the connections
/// of the others.
class ClassicProtocol {
 public:
  ClassicProtocol(unsigned size, const TrackerLog& log)
      : size_(static_cast<int>(size)), log_(log), pending_(size) {}

  /// Handles a client's opening message, once all of it has arrived. Throws `InvalidInput` if it is
  /// malformed.
  void on_data(const std::shared_ptr<TrackerClient>& client);
  /// Advances the linking as far as the received data allows. If a worker fails in it, or is silent for
  /// `timeout`, the connections of its whole group are closed.
  void link(Duration timeout);
  PendingWorkers& pending() { return pending_; }
  bool has_formed_group() const { return has_formed_group_; }

 private:
  enum class Step : std::uint8_t { links, failures, port };

  std::set<int> tree_neighbours() const;
  std::pair<int, int> ring_neighbours() const;
  void assign(TrackerClient& member);
  bool take_step(TrackerClient& member);
  bool offer_links(TrackerClient& member);

  int size_;
  const TrackerLog& log_;
  PendingWorkers pending_;
  bool has_formed_group_ = false;

  /// The group that is being linked, and the rank whose turn it is.
  TrackerClients group_;
  int rank_ = 0;
  Step step_ = Step::links;
  int failed_rounds_ = 0;
  Stopwatch silence_;
};

}  // namespace fanfold::detail
