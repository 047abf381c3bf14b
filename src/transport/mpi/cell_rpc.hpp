#pragma once

#include "transport/mpi/cell_replica.hpp"
#include "transport/mpi/fabric.hpp"

namespace fanfold::detail {

/// Connects a cell replica to the other ranks', and lets any thread ask them.
class CellRpc {
 public:
  using RpcKind = CellReplica::RpcKind;

  /// Under ULFM. So any two ranks may die at once, and any number one after another.
  static constexpr unsigned backups = 2;

  /// `timeout` is an unused deadline, which limits each call.
  CellRpc(MpiFabric& fabric, MpiLabel label, const Deadline& timeout);

  /// Returns whether a cell store has changed.
  bool on_message(Packet message);
  void on_death(MemberId rank, bool was_absent);
  /// Ends all calls, now and later. The cell replica still serves.
  void hang_up();

  /// Asks the first in the chain of `home`, again and again if ranks die. Nothing after `hang_up`. Throws
  /// `Timeout` and `EngineLost`.
  std::optional<Packet> ask(MemberId home, RpcKind rpc_kind, const Packet& content);
  /// The same, for a log entry of the catalogue that must not overlap another such of this rank.
  std::optional<Packet> ask_in_turn(FunctionRef<Packet(std::uint64_t count)> log_entry);
  /// Returns once every living rank has the news.
  void tell_all(RpcKind rpc_kind, const Packet& content);
  void wake_all();

  MemberId me() const { return fabric_.rank(); }
  bool has_backups() const { return fabric_.survives_deaths(); }
  template <class Use>
  auto with_cell_replica(Use use) {
    const std::lock_guard lock(mutex_);
    return use(cell_replica_);
  }
  void commit(std::uint64_t cell_store, CellStore::Entry entry);

 private:
  class Call;

  void deliver(Packet message);
  void post(MemberId to, Packet message);
  void carry_out();

  MpiFabric& fabric_;
  MpiLabel label_;
  Deadline timeout_;

  std::mutex mutex_;
  CellReplica cell_replica_;
  std::map<std::uint64_t, Call*> calls_;
  std::uint64_t last_call_ = 0;
  bool has_hung_up_ = false;

  std::mutex turn_;
  std::uint64_t turns_ = 0;
};

}  // namespace fanfold::detail
