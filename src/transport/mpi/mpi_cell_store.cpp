#include "transport/mpi/mpi_cell_store.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace fanfold::detail {

MpiCellStore::MpiCellStore(std::shared_ptr<CellRpc> rpc, const std::string& name) : rpc_(std::move(rpc)) {
  PacketWriter out;
  out.put(LogEntry::open);
  out.put_text(name);
  if (std::optional<Packet> answer = rpc_->request(CellReplica::metadata_home, RpcKind::append, out.finish()))
    number_ = PacketReader(std::move(*answer)).size();
}

PacketWriter MpiCellStore::start(LogEntry log_entry) const {
  PacketWriter out;
  out.put(log_entry);
  out.put_size(number_);
  return out;
}

std::optional<PacketReader> MpiCellStore::append(PacketWriter log_entry) {
  return read_result(rpc_->request(CellReplica::metadata_home, RpcKind::append, log_entry.finish()));
}

std::optional<PacketReader> MpiCellStore::read_result(std::optional<Packet> answer) {
  if (!answer) return std::nullopt;
  PacketReader in(std::move(*answer));
  if (in.size() != 0) return in;
  is_removed_ = true;
  return std::nullopt;
}

std::uint64_t MpiCellStore::publish(const Packet& packet) {
  const MemberId me = rpc_->me();
  const std::uint64_t version =
      1 + rpc_->with_replica([&](CellReplica& replica) { return replica.version(number_, me); });
  Entry entry{version, private_copy(packet)};
  if (version == 1) append(start(LogEntry::add_owner));
  const auto deaths = [this] {
    return rpc_->with_replica([](CellReplica& replica) { return replica.deaths(); });
  };
  // If a backup dies before the commit, the replica repairs the chain with the previous entry. So this entry
  // is sent again until no death has intervened.
  for (std::optional<std::uint32_t> known; known != deaths();) {
    known = deaths();
    if (rpc_->has_backups()) {
      PacketWriter out;
      out.put_size(number_);
      out.put(me);
      out.put_size(version);
      out.put_packet(entry.packet);
      rpc_->request(me, RpcKind::back_up, out.finish());
    }
    rpc_->commit(number_, entry);
  }
  return version;
}

std::optional<CellStore::Entry> MpiCellStore::request_from_owner(RpcKind kind, MemberId owner) {
  PacketWriter out;
  out.put_size(number_);
  out.put(owner);
  std::optional<Packet> answer = rpc_->request(owner, kind, out.finish());
  if (!answer) return std::nullopt;
  PacketReader in(std::move(*answer));
  if (const std::uint64_t version = in.size(); version > 0)
    return Entry{version, kind == RpcKind::read ? in.packet() : Packet()};
  if (rpc_->with_replica([owner](CellReplica& replica) { return replica.has_outlived_chain(owner); }) &&
      std::ranges::binary_search(owners(), owner)) {
    throw EngineLost(
        fmt::format("the entry of MPI rank {} is lost: that rank and its backups died at once", owner));
  }
  return std::nullopt;
}

std::optional<CellStore::Entry> MpiCellStore::read(MemberId owner) {
  return request_from_owner(RpcKind::read, owner);
}

std::uint64_t MpiCellStore::version(MemberId owner) {
  const std::optional<Entry> entry = request_from_owner(RpcKind::version, owner);
  return entry ? entry->version : 0;
}

std::vector<MemberId> MpiCellStore::owners() {
  std::optional<PacketReader> in = append(start(LogEntry::list));
  std::vector<MemberId> owners;
  const std::lock_guard lock(listing_);
  while (in && in->bytes_left() > 0) {
    owners.push_back(in->get<MemberId>());
    if (in->get<bool>()) closed_.insert(owners.back());
  }
  return owners;
}

void MpiCellStore::close() {
  append(start(LogEntry::close));
  rpc_->wake_all();
}

// A tally asks about every member just after it has listed the owners, so that list can answer. A living
// member that closes later wakes the tally again. Only a dead member needs a fresh list.
bool MpiCellStore::is_closed(MemberId owner) {
  const auto is_listed = [&] {
    const std::lock_guard lock(listing_);
    return closed_.contains(owner);
  };
  if (!is_listed() && rpc_->with_replica([owner](CellReplica& replica) { return replica.is_dead(owner); }))
    owners();
  return is_listed();
}

std::string MpiCellStore::set_once(Property property, const std::string& proposal) {
  PacketWriter out = start(LogEntry::set_once);
  out.put(property);
  out.put_text(proposal);
  std::optional<PacketReader> in = append(std::move(out));
  return in ? in->string() : proposal;
}

std::int64_t MpiCellStore::total() {
  std::optional<PacketReader> in = append(start(LogEntry::total));
  return in ? in->get<std::int64_t>() : 0;
}

std::optional<PacketReader> MpiCellStore::change_total(LogEntry log_entry, std::int64_t amount) {
  return read_result(rpc_->request_serially([&](std::uint64_t count) {
    PacketWriter out = start(log_entry);
    out.put_size(count);
    out.put(amount);
    return out.finish();
  }));
}

std::optional<std::int64_t> MpiCellStore::add(std::int64_t amount) {
  std::optional<PacketReader> in = change_total(LogEntry::add, amount);
  return in && in->get<bool>() ? std::optional(in->get<std::int64_t>()) : std::nullopt;
}

void MpiCellStore::set(std::int64_t total) { change_total(LogEntry::set, total); }

void MpiCellStore::remove() {
  append(start(LogEntry::remove));
  is_removed_ = true;
  PacketWriter out;
  out.put_size(number_);
  rpc_->send_to_all(RpcKind::removed, out.finish());
}

bool MpiCellStore::is_removed() {
  return is_removed_ ||
         rpc_->with_replica([this](CellReplica& replica) { return replica.is_removed(number_); });
}

}  // namespace fanfold::detail
