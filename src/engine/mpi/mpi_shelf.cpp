#include "engine/mpi/mpi_shelf.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace fanfold::detail {

MpiShelf::MpiShelf(std::shared_ptr<Errands> errands, const std::string& name) : errands_(std::move(errands)) {
  PacketWriter out;
  out.put(Edict::open);
  out.put_text(name);
  if (std::optional<Packet> answer =
          errands_->ask(Depot::catalogue_home, Depot::Errand::decide, out.finish()))
    number_ = PacketReader(std::move(*answer)).size();
}

PacketWriter MpiShelf::start(Edict edict) const {
  PacketWriter out;
  out.put(edict);
  out.put_size(number_);
  return out;
}

std::optional<PacketReader> MpiShelf::decide(PacketWriter edict) {
  return read_decision(errands_->ask(Depot::catalogue_home, Depot::Errand::decide, edict.finish()));
}

std::optional<PacketReader> MpiShelf::read_decision(std::optional<Packet> answer) {
  if (!answer) return std::nullopt;
  PacketReader in(std::move(*answer));
  if (in.size() != 0) return in;
  is_removed_ = true;
  return std::nullopt;
}

std::uint64_t MpiShelf::publish(const Packet& packet) {
  const MemberId me = errands_->me();
  const std::uint64_t version =
      1 + errands_->with_depot([&](Depot& depot) { return depot.version(number_, me); });
  Entry entry{version, private_copy(packet)};
  if (version == 1) decide(start(Edict::enrol));
  const auto deaths = [this] { return errands_->with_depot([](Depot& depot) { return depot.deaths(); }); };
  // If backups die before the commit, the depot gives their successors the last entry, and not this one.
  for (std::optional<std::uint32_t> known; known != deaths();) {
    known = deaths();
    if (errands_->has_backups()) {
      PacketWriter out;
      out.put_size(number_);
      out.put(me);
      out.put_size(version);
      out.put_packet(entry.packet);
      errands_->ask(me, Depot::Errand::back_up, out.finish());
    }
    errands_->commit(number_, entry);
  }
  return version;
}

std::optional<Shelf::Entry> MpiShelf::ask_owner(Depot::Errand errand, MemberId owner) {
  PacketWriter out;
  out.put_size(number_);
  out.put(owner);
  std::optional<Packet> answer = errands_->ask(owner, errand, out.finish());
  if (!answer) return std::nullopt;
  PacketReader in(std::move(*answer));
  if (const std::uint64_t version = in.size(); version > 0)
    return Entry{version, errand == Depot::Errand::read ? in.packet() : Packet()};
  if (errands_->with_depot([owner](Depot& depot) { return depot.has_outlived_chain(owner); }) &&
      std::ranges::binary_search(owners(), owner)) {
    throw EngineLost(text("the entry of MPI rank {} is lost: that rank and its backups died at once", owner));
  }
  return std::nullopt;
}

std::optional<Shelf::Entry> MpiShelf::read(MemberId owner) { return ask_owner(Depot::Errand::read, owner); }

std::uint64_t MpiShelf::version(MemberId owner) {
  const std::optional<Entry> entry = ask_owner(Depot::Errand::version, owner);
  return entry ? entry->version : 0;
}

std::vector<MemberId> MpiShelf::owners() {
  std::optional<PacketReader> in = decide(start(Edict::list));
  std::vector<MemberId> owners;
  const std::lock_guard lock(listing_);
  while (in && in->bytes_left() > 0) {
    owners.push_back(in->get<MemberId>());
    if (in->get<bool>()) sealed_.insert(owners.back());
  }
  return owners;
}

void MpiShelf::seal() {
  decide(start(Edict::seal));
  errands_->wake_all();
}

// A tally asks about every member, just after it has listed the owners. A living one's later seal wakes it.
bool MpiShelf::is_sealed(MemberId owner) {
  const auto is_listed = [&] {
    const std::lock_guard lock(listing_);
    return sealed_.contains(owner);
  };
  if (!is_listed() && errands_->with_depot([owner](Depot& depot) { return depot.is_dead(owner); })) owners();
  return is_listed();
}

std::string MpiShelf::settle(Question question, const std::string& proposal) {
  PacketWriter out = start(Edict::settle);
  out.put(question);
  out.put_text(proposal);
  std::optional<PacketReader> in = decide(std::move(out));
  return in ? in->string() : proposal;
}

std::int64_t MpiShelf::total() {
  std::optional<PacketReader> in = decide(start(Edict::total));
  return in ? in->get<std::int64_t>() : 0;
}

std::optional<PacketReader> MpiShelf::change_total(Edict edict, std::int64_t amount) {
  return read_decision(errands_->ask_in_turn([&](std::uint64_t count) {
    PacketWriter out = start(edict);
    out.put_size(count);
    out.put(amount);
    return out.finish();
  }));
}

std::optional<std::int64_t> MpiShelf::add(std::int64_t amount) {
  std::optional<PacketReader> in = change_total(Edict::add, amount);
  return in && in->get<bool>() ? std::optional(in->get<std::int64_t>()) : std::nullopt;
}

void MpiShelf::set(std::int64_t total) { change_total(Edict::set, total); }

void MpiShelf::remove() {
  decide(start(Edict::remove));
  is_removed_ = true;
  PacketWriter out;
  out.put_size(number_);
  errands_->tell_all(Depot::Errand::removed, out.finish());
}

bool MpiShelf::is_removed() {
  return is_removed_ || errands_->with_depot([this](Depot& depot) { return depot.is_removed(number_); });
}

}  // namespace fanfold::detail
