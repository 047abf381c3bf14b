// The rendezvous server of XGBoost's workers. It accepts connections, and hands each to the protocol that the
// client speaks.
#pragma once

#include "launch/dmlc/classic_protocol.hpp"
#include "launch/dmlc/json_protocol.hpp"

namespace fanfold::detail {

/// No method blocks, so a slow client cannot hold up the others.
class Tracker {
 public:
  Tracker(Fd listener, unsigned workers, TrackerLog log);
  Tracker(const Tracker&) = delete;
  Tracker& operator=(const Tracker&) = delete;
  ~Tracker() = default;

  void watch(Poller& poller);
  void serve(const Poller& poller);
  /// No group can form without the ended worker, so the clients that wait for a group are disconnected.
  void on_worker_ended(unsigned task);
  bool has_formed_group() const { return classic_.has_formed_group() || json_.has_formed_group(); }

 private:
  void on_data(const std::shared_ptr<TrackerClient>& client, TrackerClients& outgoing);
  void accept_clients();

  Fd listener_;
  std::size_t max_clients_;
  unsigned workers_;
  unsigned ended_ = 0;
  Duration timeout_;
  TrackerLog log_;
  ClassicProtocol classic_;
  JsonProtocol json_;
  /// The oldest first.
  TrackerClients clients_;
};

}  // namespace fanfold::detail
