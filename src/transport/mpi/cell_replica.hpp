#pragma once

#include <set>

#include "transport/cell_store.hpp"
#include "transport/mpi/cell_metadata.hpp"

namespace fanfold::detail {

/// One rank's share of a job's cell stores. It has no I/O: RPCs are events, and what must be sent piles up as
/// orders.
///
/// A cell lies with its owner, and the catalogue with rank 0. Each has a chain: the first living ranks from
/// there on, of which the first serves and the rest are backups. A change runs down the chain, and the last
/// answers, so no backup is ever ahead of the one before it. After a death, each passes what it has to the
/// next.
class CellReplica {
 public:
  /// A message is its errand, a ticket, and what is listed here. The answer follows the arrow.
  enum class RpcKind : std::uint8_t {
    answer,
    /// This rank has yet to hear of a death. Ask again.
    retry,
    /// All copies of the catalogue have died.
    lost,
    /// A cell whose version was asked for has changed, or somebody has sealed.
    changed,
    /// Cell store.
    removed,
    /// Cell store, owner -> version.
    version,
    /// Cell store, owner -> version, packet.
    read,
    /// Cell store, owner, version, packet.
    back_up,
    /// Log entry -> its answer.
    append,
    /// The log entry's number, log entry.
    replicate,
    /// The last log entry's number, catalogue.
    snapshot,
  };
  struct RequestId {
    /// Zero if nobody waits for an answer.
    std::uint64_t call = 0;
    MemberId client = 0;
    /// How many the client knows of. It asks again after each.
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
  /// With `was_absent`, the rank never had a share.
  void on_death(MemberId rank, bool was_absent);
  std::vector<Order> take_orders() { return std::exchange(orders_, {}); }

  std::uint64_t version(std::uint64_t cell_store, MemberId owner) const;
  /// Makes an entry of this rank visible.
  void commit(std::uint64_t cell_store, CellStore::Entry entry);
  bool is_removed(std::uint64_t cell_store) const { return removed_.contains(cell_store); }

  bool is_dead(MemberId rank) const { return is_dead_[rank]; }
  std::uint32_t deaths() const { return deaths_; }
  MemberId first_in_chain(MemberId home) const;
  /// Whether no rank lives that has been in this chain from the start.
  bool has_outlived_chain(MemberId home) const;

 private:
  struct Slot {
    CellStore::Entry entry;
    /// Those who have asked for the version since it last changed.
    std::set<MemberId> watchers;
  };
  using Address = std::pair<std::uint64_t, MemberId>;

  MemberId after(MemberId rank) const { return (rank + 1) % static_cast<MemberId>(is_dead_.size()); }
  /// How many living ranks are ahead of this one.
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
  /// Nothing while this rank is outside its chain.
  std::optional<CellMetadata> metadata_;
  std::uint64_t log_length_ = 0;
  std::vector<Order> orders_;
};

}  // namespace fanfold::detail
