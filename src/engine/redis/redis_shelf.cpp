#include "engine/redis/redis_shelf.hpp"

#include <algorithm>

#include "base/copy.hpp"
#include "base/flat_packet.hpp"
#include "base/text.hpp"
#include "engine/redis/redis_wire.hpp"

namespace fanfold::detail {

std::optional<Shelf::Entry> entry_in(const Session& session, const std::string& cell, const Reply& chunks) {
  std::optional<Chunk> first;
  Bytes flat;
  std::vector<bool> seen(chunks.size());
  for (std::size_t at = 0; at < chunks.size(); ++at) {
    const auto [chunk, part] = Chunk::read(session.open(cell, chunks[at].text()));
    if (!first) flat = Bytes(first.emplace(chunk).total_size);
    if (chunk.number != first->number || Chunk::count_for(chunk.total_size) != seen.size() ||
        seen[chunk.index])
      break;
    seen[chunk.index] = true;
    copy_bytes(part, flat.data() + std::size_t{chunk.index} * Chunk::capacity);
  }
  if (!first || std::ranges::find(seen, false) != seen.end()) return std::nullopt;
  return Shelf::Entry{first->number, share_flat(Blob::own(std::move(flat)))};
}

RedisShelf::RedisShelf(std::shared_ptr<RedisWire> wire, const std::string& name)
    : wire_(std::move(wire)), session_(wire_->session()) {
  const Reply opened = wire_->call(session_.script("open", name));
  if (!opened.is_nil()) {
    number_ = opened[0].integer();
    version_ = static_cast<std::uint64_t>(opened[1].integer());
    counter_calls_ = static_cast<std::uint64_t>(opened[2].integer());
  }
  removed_ = wire_->removal_flag(number_);
}

std::optional<Reply> RedisShelf::call(Command command) {
  if (*removed_) return std::nullopt;
  Reply reply = wire_->call(std::move(command));
  if (!reply.is_nil()) return reply;
  wire_->beat_now();
  *removed_ = true;
  return std::nullopt;
}

std::int64_t RedisShelf::get(const std::string& field) {
  const std::optional<Reply> reply = call("get", field);
  return reply ? reply->integer() : 0;
}

std::string RedisShelf::cell_of(MemberId owner) const { return text("cell:{}:{}", number_, owner); }

std::uint64_t RedisShelf::publish(const Packet& packet) {
  const Blob flat = Chunk::flatten(packet);
  const std::uint32_t count = Chunk::count_for(flat.size());
  const std::uint64_t version = ++version_;  // it is published even if this call is interrupted
  const auto with_chunk = [&](Command command, std::uint32_t index) {
    Chunk{session_.me, index, version, flat.size()}.add_to(command, *session_.sealer, cell_of(session_.me),
                                                           flat);
    return command;
  };
  for (std::uint32_t index = 1; index < count; ++index) {
    session_.courier.post(with_chunk(session_.script("stage", number_, version, index), index));
  }
  call(with_chunk(session_.script("publish", number_, version, count), 0));
  return version;
}

// One command fetches all chunks, so they are of one version however often the owner publishes.
std::optional<Shelf::Entry> RedisShelf::read(MemberId owner) {
  const std::string cell = cell_of(owner);
  Reply chunks;
  // An entry may be published, or its shelf removed, between two commands. Only after those is it lost.
  for (int tries = 0; tries < 2; ++tries) {
    chunks = wire_->call(Command("HVALS", session_.key(cell)));
    if (chunks.size() > 0) break;
    if (version(owner) == 0) return std::nullopt;
  }

  std::optional<Entry> entry = entry_in(session_, cell, chunks);
  if (!entry) {
    wire_->lose(text("{} has lost an entry of the job {}, perhaps by eviction", session_.server.url.server(),
                     excerpt(session_.job)));
  }
  return entry;
}

std::uint64_t RedisShelf::version(MemberId owner) {
  return static_cast<std::uint64_t>(get(text("version:{}", owner)));
}

bool RedisShelf::is_sealed(MemberId owner) { return get(text("sealed:{}", owner)) != 0; }

std::vector<MemberId> RedisShelf::owners() {
  const std::optional<Reply> reply = call("owners");
  std::vector<MemberId> owners;
  for (std::size_t at = 0; reply && at < reply->size(); ++at)
    owners.push_back(static_cast<MemberId>((*reply)[at].integer()));
  std::ranges::sort(owners);
  owners.erase(std::unique(owners.begin(), owners.end()), owners.end());
  return owners;
}

void RedisShelf::expect_change() { session_.courier.post(session_.script("expect", number_)); }

std::string RedisShelf::settle(Question question, const std::string& proposal) {
  const std::string place = text("answer:{}:{}", number_, static_cast<int>(question));
  const std::optional<Reply> reply =
      call("settle", static_cast<int>(question), session_.sealer->sealed(place, bytes_of(proposal)));
  return reply ? std::string(chars_of(session_.open(place, reply->text()))) : proposal;
}

std::optional<std::int64_t> RedisShelf::add(std::int64_t amount) {
  const std::lock_guard lock(counting_);
  const std::optional<Reply> reply = call("add", ++counter_calls_, amount);
  return reply && !reply->text().empty() ? std::optional(reply->integer()) : std::nullopt;
}

void RedisShelf::set(std::int64_t total) {
  const std::lock_guard lock(counting_);
  call("set", ++counter_calls_, total);
}

void RedisShelf::remove() {
  call("remove");
  *removed_ = true;
}

}  // namespace fanfold::detail
