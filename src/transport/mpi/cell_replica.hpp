// Chain replication of the cell stores on MPI, so that published data outlives its owner under ULFM.
#pragma once

#include <set>

#include "transport/cell_store.hpp"
#include "transport/mpi/cell_metadata.hpp"

namespace fanfold::detail {

/// One rank's share of a job's cell stores. The class has no I/O: the caller feeds it RPCs and deaths, and
/// sends the messages that `take_orders` returns.
///
/// Each item has a *home* rank: a cell's home is its owner, and the metadata's home is rank 0. The item's
/// *chain* is the first `backups + 1` living ranks from its home on. The head of the chain serves requests. A
/// change passes down the chain, and the tail replies to the client.
///
/// Invariant: a change that has been acknowledged is held by every rank of the chain, and no backup is ahead
/// of the backup before it. It holds because changes travel only down the chain, on ordered links, and only
/// the tail acknowledges. When a rank dies, the chain moves up and gains a new tail, and each rank before the
/// gap sends its whole state to its successor. So nothing acknowledged is lost unless the whole chain dies
/// before this repair, and such a loss is reported. Clients repeat their open requests after each death, and
/// every request is safe to repeat.
class CellReplica {
 public:
  /// A message is its kind, a `RequestId`, and the fields listed below. The reply's fields follow the arrow.
  enum class RpcKind : std::uint8_t {
    answer,
    /// The client must ask again, mostly because this rank has not yet learned of a death.
    retry,
    /// All copies of the metadata have died.
    lost,
    /// A cell whose version was requested has changed, or a member has closed its cell.
    changed,
    /// Cell store.
    removed,
    /// Cell store, owner -> version.
    version,
    /// Cell store, owner -> version, packet.
    read,
    /// Cell store, owner, version, packet.
    back_up,
    /// To the head of the metadata's chain: log entry -> its result.
    append,
    /// Down the metadata's chain: the log entry's number, log entry.
    replicate,
    /// After a death: the last log entry's number, the whole metadata.
    snapshot,
  };
  struct RequestId {
    /// Zero if nobody waits for an answer.
    std::uint64_t call = 0;
    MemberId client = 0;
    /// How many deaths the client knows of. The client repeats its request after each further death.
    std::uint32_t deaths = 0;
  };
  struct Order {
    MemberId to = 0;
    Packet message;
  };
  static constexpr MemberId metadata_home = 0;

  CellReplica(MemberId me, unsigned size, unsigned backups);

  static PacketWriter start(RpcKind kind, const RequestId& request_id);

  void on_rpc(RpcKind kind, const RequestId& request_id, PacketReader& in);
  /// `was_absent` means that the rank never joined, and so never held any data.
  void on_death(MemberId rank, bool was_absent);
  std::vector<Order> take_orders() { return std::exchange(orders_, {}); }

  std::uint64_t version(std::uint64_t cell_store, MemberId owner) const;
  /// Makes this rank's own entry visible to readers. Call it once the backups have the entry.
  void commit(std::uint64_t cell_store, CellStore::Entry entry);
  bool is_removed(std::uint64_t cell_store) const { return removed_.contains(cell_store); }

  bool is_dead(MemberId rank) const { return is_dead_[rank]; }
  std::uint32_t deaths() const { return deaths_; }
  MemberId first_in_chain(MemberId home) const;
  /// Whether all ranks of the original chain have died. Only then can data have been lost.
  bool has_outlived_chain(MemberId home) const;

 private:
  struct Slot {
    CellStore::Entry entry;
    /// The ranks that have requested the version since it last changed. The next commit wakes them.
    std::set<MemberId> watchers;
  };
  using Address = std::pair<std::uint64_t, MemberId>;

  MemberId after(MemberId rank) const { return (rank + 1) % static_cast<MemberId>(is_dead_.size()); }
  /// How many living ranks precede this rank in the chain. Above `backups_` if this rank is outside the
  /// chain.
  unsigned position_in_chain(MemberId home) const;
  std::optional<MemberId> next_in_chain(MemberId home) const;
  bool is_ahead_of_next(MemberId rank, MemberId home) const;

  void reply(RpcKind kind, const RequestId& request_id, const Packet& content = {});
  void serve_cell(RpcKind kind, const RequestId& request_id, PacketReader& in);
  void pass_on_entry(const RequestId& request_id, Address address, const CellStore::Entry& entry);
  void append(const RequestId& request_id, const Packet& log_entry);
  void pass_on_metadata();

  MemberId me_;
  unsigned backups_;
  std::vector<bool> is_dead_;
  std::vector<bool> was_absent_;
  std::uint32_t deaths_ = 0;

  std::map<Address, Slot> slots_;
  std::set<std::uint64_t> removed_;
  /// Empty while this rank is outside the metadata's chain.
  std::optional<CellMetadata> metadata_;
  std::uint64_t log_length_ = 0;
  std::vector<Order> orders_;
};

}  // namespace fanfold::detail
