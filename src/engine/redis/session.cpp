#include "engine/redis/session.hpp"

#include "base/flat_packet.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"

namespace fanfold::detail {

// The braces keep a job's keys apart from those of a job whose name starts alike.
Session::Session(RedisUrl url, std::string job_name, const Deadline& each_call)
    : server{std::move(url), liveness_period()},
      job(std::move(job_name)),
      root_key("fanfold:{" + job + "}"),
      courier(server),
      patience(each_call) {}

Reply Session::call(Command command) {
  Deadline deadline = patience;
  if (std::optional<Reply> reply = courier.call(std::move(command), deadline)) return std::move(*reply);
  throw Timeout(
      text("a board, counter or tally waited {:g} s for {}", deadline.seconds(), server.url.server()));
}

ByteView Session::open(std::string_view place, std::string_view sealed) const {
  if (const std::optional<ByteView> content = sealer->open(place, bytes_of(sealed))) return *content;
  throw EngineLost(
      text("{} holds data for the job {} that failed authentication, and was not read: something without "
           "the job key has written to it",
           server.url.server(), excerpt(job)));
}

Blob Chunk::flatten(const Packet& packet) {
  Bytes flat(flat_size(packet));
  write_flat(packet, flat.data());
  return Blob::own(std::move(flat));
}

void Chunk::add_to(Command& command, const Sealer& sealer, std::string_view place, const Blob& flat) const {
  const std::size_t offset = std::size_t{index} * capacity;
  Blob part = flat.slice(offset, std::min(capacity, flat.size() - offset));
  const ByteView head = std::as_bytes(std::span(this, 1));
  const std::string start =
      std::string(chars_of(sealer.seal(place, head, part.view()))).append(chars_of(head));
  command.add(start, std::move(part));
}

std::pair<Chunk, ByteView> Chunk::read(ByteView opened) {
  Chunk chunk;
  std::memcpy(static_cast<void*>(&chunk), opened.data(), sizeof chunk);
  return {chunk, opened.subspan(sizeof chunk)};
}

}  // namespace fanfold::detail
