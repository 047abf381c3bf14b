// The `CellStore` for MPI, which is a client of the ranks' replicas (see cell_replica.hpp).
#pragma once

#include "transport/mpi/cell_rpc.hpp"

namespace fanfold::detail {

/// Each call is a round trip to another rank's progress thread, unless this rank holds the data.
class MpiCellStore final : public CellStore {
 public:
  MpiCellStore(std::shared_ptr<CellRpc> rpc, const std::string& name);

  std::uint64_t publish(const Packet& packet) override;
  std::optional<Entry> read(MemberId owner) override;
  std::uint64_t version(MemberId owner) override;
  std::vector<MemberId> owners() override;
  void close() override;
  bool is_closed(MemberId owner) override;
  /// `version` has already subscribed this rank to the next change.
  void expect_change() override {}
  std::string set_once(Property property, const std::string& proposal) override;
  std::int64_t total() override;
  std::optional<std::int64_t> add(std::int64_t amount) override;
  void set(std::int64_t total) override;
  void remove() override;
  bool is_removed() override;

 private:
  using LogEntry = CellMetadata::LogEntry;
  using RpcKind = CellReplica::RpcKind;

  PacketWriter start(LogEntry log_entry) const;
  /// Nothing if the cell store is removed, or this member has left.
  std::optional<PacketReader> append(PacketWriter log_entry);
  std::optional<PacketReader> read_result(std::optional<Packet> answer);
  std::optional<PacketReader> change_total(LogEntry log_entry, std::int64_t amount);
  std::optional<Entry> request_from_owner(RpcKind kind, MemberId owner);

  std::shared_ptr<CellRpc> rpc_;
  std::uint64_t number_ = 0;
  std::atomic<bool> is_removed_{false};

  std::mutex listing_;
  /// The owners that had closed their cells at the last call of `owners`.
  std::set<MemberId> closed_;
};

}  // namespace fanfold::detail
