// The I/O around a `CellReplica`: it sends the replica's messages, and makes blocking requests with retries.
#pragma once

#include "transport/mpi/cell_replica.hpp"
#include "transport/mpi/multiplexer.hpp"

namespace fanfold::detail {

/// Connects this rank's replica to the other ranks' replicas. Any thread may make requests.
class CellRpc {
 public:
  using RpcKind = CellReplica::RpcKind;

  /// The number of backups under ULFM. Any two ranks may die at once, and any number one after another.
  static constexpr unsigned backups = 2;

  /// `timeout` is a deadline that has not started. Each request gets a copy of it.
  CellRpc(MpiMultiplexer& mux, MpiLabel label, const Deadline& timeout);

  /// Returns whether a cell store has changed.
  bool on_message(Packet message);
  void on_death(MemberId rank, bool was_absent);
  /// Ends all of this rank's requests, now and later. The replica still serves the other ranks.
  void cancel_calls();

  /// Sends a request to the head of the chain of `home`, and repeats it whenever a rank dies. Returns nothing
  /// after `cancel_calls`. Throws `Timeout` and `EngineLost`.
  std::optional<Packet> request(MemberId home, RpcKind kind, const Packet& content);
  /// The same, for a log entry that needs this rank's next sequence number. Such requests run one at a time,
  /// because the metadata remembers only each rank's last.
  std::optional<Packet> request_serially(FunctionRef<Packet(std::uint64_t count)> log_entry);
  /// Returns once every living rank has acknowledged the message.
  void send_to_all(RpcKind kind, const Packet& content);
  void wake_all();

  MemberId me() const { return mux_.rank(); }
  bool has_backups() const { return mux_.survives_deaths(); }
  template <class Use>
  auto with_replica(Use use) {
    const std::lock_guard lock(mutex_);
    return use(replica_);
  }
  void commit(std::uint64_t cell_store, CellStore::Entry entry);

 private:
  class Call;

  void deliver(Packet message);
  void post(MemberId to, Packet message);
  void send_orders();

  MpiMultiplexer& mux_;
  MpiLabel label_;
  Deadline timeout_;

  std::mutex mutex_;
  CellReplica replica_;
  std::map<std::uint64_t, Call*> calls_;
  std::uint64_t last_call_ = 0;
  bool is_cancelled_ = false;

  std::mutex serialising_;
  std::uint64_t serial_count_ = 0;
};

}  // namespace fanfold::detail
