#pragma once

#include "transport/mpi/cell_replica.hpp"
#include "transport/mpi/multiplexer.hpp"

namespace fanfold::detail {

/// Connects a cell replica to the other ranks', and lets any thread ask them.
class CellRpc {
 public:
  using RpcKind = CellReplica::RpcKind;

  /// Under ULFM. So any two ranks may die at once, and any number one after another.
  static constexpr unsigned backups = 2;

  /// `timeout` is an unused deadline, which limits each call.
  CellRpc(MpiMultiplexer& mux, MpiLabel label, const Deadline& timeout);

  /// Returns whether a cell store has changed.
  bool on_message(Packet message);
  void on_death(MemberId rank, bool was_absent);
  /// Ends all calls, now and later. The cell replica still serves.
  void cancel_calls();

  /// Asks the first in the chain of `home`, again and again if ranks die. Nothing after `cancel_calls`.
  /// Throws `Timeout` and `EngineLost`.
  std::optional<Packet> request(MemberId home, RpcKind kind, const Packet& content);
  /// The same, for a log entry of the catalogue that must not overlap another such of this rank.
  std::optional<Packet> request_serially(FunctionRef<Packet(std::uint64_t count)> log_entry);
  /// Returns once every living rank has the news.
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
