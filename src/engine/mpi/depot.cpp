#include "engine/mpi/depot.hpp"

namespace fanfold::detail {

Depot::Depot(MemberId me, unsigned size, unsigned backups)
    : me_(me), backups_(backups), is_dead_(size), was_absent_(size) {
  if (place_in_chain(catalogue_home) <= backups_) catalogue_.emplace();
}

PacketWriter Depot::start(Errand errand, const Ticket& ticket) {
  PacketWriter out;
  out.put(errand);
  out.put(ticket);
  return out;
}

MemberId Depot::first_in_chain(MemberId home) const {
  while (is_dead_[home]) home = after(home);
  return home;
}

unsigned Depot::place_in_chain(MemberId home) const {
  unsigned ahead = 0;
  for (; home != me_ && ahead <= backups_; home = after(home)) ahead += is_dead_[home] ? 0 : 1;
  return ahead;
}

std::optional<MemberId> Depot::next_in_chain(MemberId home) const {
  if (place_in_chain(home) >= backups_) return std::nullopt;
  for (MemberId rank = after(me_); rank != home; rank = after(rank)) {
    if (!is_dead_[rank]) return rank;
  }
  return std::nullopt;
}

bool Depot::is_ahead_of_next(MemberId rank, MemberId home) const {
  const std::optional<MemberId> next = next_in_chain(home);
  for (MemberId each = home; next && each != *next; each = after(each)) {
    if (each == rank) return true;
  }
  return false;
}

bool Depot::has_outlived_chain(MemberId home) const {
  for (unsigned founders = 0; founders <= backups_; home = after(home)) {
    if (!is_dead_[home]) return false;
    if (!was_absent_[home]) ++founders;
  }
  return true;
}

void Depot::on_death(MemberId rank, bool was_absent) {
  is_dead_[rank] = true;
  was_absent_[rank] = was_absent;
  ++deaths_;
  if (was_absent && !catalogue_ && place_in_chain(catalogue_home) <= backups_) catalogue_.emplace();
  if (is_ahead_of_next(rank, catalogue_home)) pass_on_catalogue();
  for (const auto& [address, slot] : slots_) {
    if (slot.entry.version > 0 && is_ahead_of_next(rank, address.second))
      pass_on_entry({}, address, slot.entry);
  }
}

void Depot::reply(Errand errand, const Ticket& ticket, const Packet& content) {
  if (ticket.call == 0) return;
  PacketWriter out = start(errand, ticket);
  out.put_packet(content);
  orders_.push_back({ticket.client, out.finish()});
}

void Depot::on_errand(Errand errand, const Ticket& ticket, PacketReader& in) {
  // What this rank passes on might go to a dead one, and the client has no reason left to ask again. The
  // errand is carried out all the same, since each is safe to repeat.
  if (deaths_ < ticket.deaths) reply(Errand::again, ticket);
  if (errand == Errand::removed) {
    const std::uint64_t shelf = in.size();
    removed_.insert(shelf);
    slots_.erase(slots_.lower_bound({shelf, 0}), slots_.lower_bound({shelf + 1, 0}));
    reply(Errand::answer, ticket);
  } else if (errand == Errand::decide) {
    if (first_in_chain(catalogue_home) != me_) return reply(Errand::again, ticket);
    if (!catalogue_) return reply(Errand::lost, ticket);
    decide(ticket, in.rest());
  } else if (errand == Errand::follow) {
    if (!catalogue_ || in.size() != edicts_ + 1) return reply(Errand::again, ticket);
    decide(ticket, in.rest());
  } else if (errand == Errand::catch_up) {
    const std::uint64_t edicts = in.size();
    if (catalogue_ && edicts <= edicts_) return;
    catalogue_ = Catalogue::decode(in);
    edicts_ = edicts;
    pass_on_catalogue();
  } else {
    serve_cell(errand, ticket, in);
  }
}

void Depot::serve_cell(Errand errand, const Ticket& ticket, PacketReader& in) {
  const Address address{in.size(), in.get<MemberId>()};
  Slot none;
  Slot& slot = is_removed(address.first) ? none : slots_[address];
  if (errand == Errand::back_up) {
    const Shelf::Entry entry{in.size(), in.packet()};
    // The owner shows an entry only once it is safe.
    if (address.second != me_ && entry.version >= slot.entry.version) slot.entry = entry;
    return pass_on_entry(ticket, address, entry);
  }
  if (first_in_chain(address.second) != me_) return reply(Errand::again, ticket);
  PacketWriter out;
  out.put_size(slot.entry.version);
  if (errand == Errand::read) out.put_packet(slot.entry.packet);
  if (errand == Errand::version) slot.watchers.insert(ticket.client);
  reply(Errand::answer, ticket, out.finish());
}

void Depot::pass_on_entry(const Ticket& ticket, Address address, const Shelf::Entry& entry) {
  const std::optional<MemberId> next = next_in_chain(address.second);
  if (!next) return reply(Errand::answer, ticket);
  PacketWriter out = start(Errand::back_up, ticket);
  out.put_size(address.first);
  out.put(address.second);
  out.put_size(entry.version);
  out.put_packet(entry.packet);
  orders_.push_back({*next, out.finish()});
}

void Depot::decide(const Ticket& ticket, const Packet& edict) {
  const Packet answer = catalogue_->apply(ticket.client, edict);
  ++edicts_;
  const std::optional<MemberId> next = next_in_chain(catalogue_home);
  if (!next) return reply(Errand::answer, ticket, answer);
  PacketWriter out = start(Errand::follow, ticket);
  out.put_size(edicts_);
  out.put_raw(edict.body.view());
  orders_.push_back({*next, out.finish()});
}

void Depot::pass_on_catalogue() {
  const std::optional<MemberId> next = next_in_chain(catalogue_home);
  if (!next || !catalogue_) return;
  PacketWriter out = start(Errand::catch_up, {});
  out.put_size(edicts_);
  catalogue_->encode(out);
  orders_.push_back({*next, out.finish()});
}

std::uint64_t Depot::version(std::uint64_t shelf, MemberId owner) const {
  const auto found = slots_.find({shelf, owner});
  return found == slots_.end() ? 0 : found->second.entry.version;
}

void Depot::commit(std::uint64_t shelf, Shelf::Entry entry) {
  if (is_removed(shelf)) return;
  Slot& slot = slots_[{shelf, me_}];
  slot.entry = std::move(entry);
  for (const MemberId watcher : std::exchange(slot.watchers, {}))
    orders_.push_back({watcher, start(Errand::changed, {}).finish()});
}

}  // namespace fanfold::detail
