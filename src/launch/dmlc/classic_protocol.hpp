#pragma once

#include <set>

#include "launch/dmlc/client.hpp"

namespace fanfold::detail {

/// The tracker's side of rabit, as XGBoost speaks it up to 2.0. The tracker links the workers into a tree and
/// a ring, one at a time: each dials its neighbours of lower rank, and later accepts the others.
class ClassicProtocol {
 public:
  ClassicProtocol(unsigned size, const TrackerLog& log)
      : size_(static_cast<int>(size)), log_(log), pending_(size) {}

  /// Reads a client's opening, if it is whole. Throws `InvalidInput` for one that is malformed.
  void on_data(const std::shared_ptr<TrackerClient>& client);
  /// Goes on with the link-up. A member that fails it, or is silent for `timeout`, fails its group.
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
