#include "transport/shm/channel.hpp"

#include "base/flat_packet.hpp"

namespace fanfold::detail {
namespace {

struct ChannelHead {
  MemberId sender;
  std::atomic<std::uint64_t> previous;
  Extent first_ring;
  /// The latest rings, packed, for whoever frees them. The window lets far fewer be in use at once.
  std::array<std::atomic<std::uint64_t>, 32> rings;
  alignas(cache_gap) std::atomic<std::uint64_t> written;
  alignas(cache_gap) std::atomic<std::uint64_t> taken;
  std::atomic<bool> sender_waits;
};

constexpr std::uint64_t smallest_ring = 16U << 10U;
/// A sender may be this many bytes ahead of the receiver, or one message of any size.
constexpr std::uint64_t window = 4U << 20U;
/// A larger message gets a ring to itself, which is freed as soon as it is read.
constexpr std::uint64_t largest_kept = 65U << 20U;

struct Record {
  enum class Kind : std::uint64_t { message, wrap, jump };

  Kind kind;
  /// Of a message's flat packet, which follows.
  std::uint64_t size;
  union {
    Topic topic;
    Extent next_ring;
  };
};

std::uint64_t record_size(std::uint64_t content) {
  return (sizeof(Record) + content + cache_line - 1) / cache_line * cache_line;
}

void put(std::byte* address, const Record& record) { std::memcpy(address, &record, sizeof record); }

const Record& record_at(const std::byte* address) { return *reinterpret_cast<const Record*>(address); }

void release_rings(Arena& arena, const ChannelHead& head) {
  for (const auto& ring : head.rings) arena.release(Arena::unpacked(ring));
}

}  // namespace

// The oldest channel is freed first, so that the list stays intact for another member if this member dies
// half way.
void release_inbox(ShmContext& context, MemberId gone) {
  std::uint64_t newest = context.slot(gone).inbox;
  std::vector<Extent> heads;
  for (std::uint64_t offset = newest; offset != 0;) {
    const Mapping head = context.arena().map(heads.emplace_back(Extent{offset, sizeof(ChannelHead)}));
    release_rings(context.arena(), head.as<ChannelHead>());
    offset = head.as<ChannelHead>().previous;
  }
  for (auto head = heads.rbegin(); head != heads.rend(); ++head) context.arena().release(*head);
  context.slot(gone).inbox.compare_exchange_strong(newest, 0);
}

ChannelWriter::ChannelWriter(ShmContext& context, MemberId to)
    : context_(context),
      receiver_(context.slot(to)),
      head_extent_(context.arena().allocate(sizeof(ChannelHead))),
      head_(context.arena().map(head_extent_)),
      ring_extent_(allocate_ring(smallest_ring)),
      ring_(context.arena().map(ring_extent_)) {
  auto& head = head_.as<ChannelHead>();
  head.sender = context.me();
  head.first_ring = ring_extent_;
  for (std::uint64_t newest = receiver_.inbox;;) {
    head.previous = newest;
    if (receiver_.inbox.compare_exchange_weak(newest, head_extent_.offset)) return;
  }
}

Extent ChannelWriter::allocate_ring(std::uint64_t capacity) {
  auto& rings = head_.as<ChannelHead>().rings;
  const Extent ring = context_.arena().reserve(capacity);
  rings[rings_made_ % rings.size()] = Arena::packed(ring);
  context_.arena().commit(ring);
  ++rings_made_;
  return ring;
}

// A record never wraps.
std::uint64_t ChannelWriter::room_needed(std::uint64_t size) const {
  const auto to_end = static_cast<std::uint64_t>(ring_.data() + ring_extent_.size - cursor());
  return size <= to_end ? size : to_end + size;
}

// One cache line is always left for the record that jumps to the next ring.
bool ChannelWriter::fits(std::uint64_t size) const {
  return written_ - std::max(known_taken_, ring_start_) + room_needed(size) + cache_line <= ring_extent_.size;
}

void ChannelWriter::move_to_new_ring(std::uint64_t capacity) {
  const Extent next = allocate_ring(capacity);
  Mapping ring = context_.arena().map(next);
  put(cursor(), {Record::Kind::jump, 0, {.next_ring = next}});
  ring_start_ = written_ += cache_line;
  ring_extent_ = next;
  ring_ = std::move(ring);
}

bool ChannelWriter::try_write(Topic topic, const Packet& packet) {
  auto& head = head_.as<ChannelHead>();
  const std::uint64_t content = flat_size(packet);
  const std::uint64_t size = record_size(content);
  if (!fits(size)) known_taken_ = head.taken;
  if (!fits(size)) {
    if (written_ != known_taken_ && written_ - known_taken_ + size > window) {
      head.sender_waits = true;
      if (!receiver_.has_blocked_sender) receiver_.has_blocked_sender = true;
      receiver_.event_count.notify();
      return head.taken != known_taken_ && try_write(topic, packet);
    }
    const std::uint64_t grown = std::min(2 * ring_extent_.size, 2 * window);
    move_to_new_ring(size > largest_kept
                         ? size + cache_line
                         : std::max(grown, 2 * size + size / 4 + cache_line) / cache_line * cache_line);
  }
  if (const std::uint64_t skipped = room_needed(size) - size) {
    put(cursor(), {Record::Kind::wrap, skipped, {.topic = {}}});
    written_ += skipped;
  }
  put(cursor(), {Record::Kind::message, content, {.topic = topic}});
  write_flat(packet, cursor() + sizeof(Record));
  written_ += size;
  if (size > largest_kept) move_to_new_ring(smallest_ring);
  head.written = written_;
  receiver_.event_count.notify();
  return true;
}

void ChannelWriter::release() {
  release_rings(context_.arena(), head_.as<ChannelHead>());
  context_.arena().release(ring_extent_);
  context_.arena().release(head_extent_);
}

void ChannelWriter::release_if_refilled() {
  if (head_.as<ChannelHead>().first_ring.size == 0) release();
}

ChannelReader::ChannelReader(ShmContext& context, std::uint64_t offset)
    : context_(context),
      head_extent_{offset, sizeof(ChannelHead)},
      head_(context.arena().map(head_extent_)),
      ring_extent_(head_.as<ChannelHead>().first_ring) {
  // It is zero if this member was fenced, and the sender has freed the channel.
  if (ring_extent_.size != 0) ring_ = context.arena().map(ring_extent_);
}

MemberId ChannelReader::sender() const { return head_.as<ChannelHead>().sender; }

std::uint64_t ChannelReader::previous() const { return head_.as<ChannelHead>().previous; }

void ChannelReader::follow_jumps(std::uint64_t written) {
  while (taken_ < written) {
    const Record record = record_at(cursor());
    if (record.kind == Record::Kind::message) return;
    if (record.kind == Record::Kind::wrap) {
      taken_ += record.size;
      continue;
    }
    ring_ = context_.arena().map(record.next_ring);
    context_.arena().release(std::exchange(ring_extent_, record.next_ring));
    ring_start_ = taken_ += cache_line;
  }
}

std::uint64_t ChannelReader::end() const { return head_.as<ChannelHead>().written; }

std::optional<std::pair<Topic, Packet>> ChannelReader::try_read(std::uint64_t written) {
  auto& head = head_.as<ChannelHead>();
  if (taken_ >= written) return std::nullopt;
  follow_jumps(written);
  const Record record = record_at(cursor());
  Packet packet = read_flat({cursor() + sizeof record, std::max(record.size, sizeof(std::uint64_t))});
  // A sender frees the channel of a fenced receiver, even in mid-read.
  if (context_.presence(context_.me()) != Presence::here) return std::nullopt;
  taken_ += record_size(record.size);
  follow_jumps(written);
  head.taken = taken_;
  if (head.sender_waits && head.sender_waits.exchange(false)) context_.slot(head.sender).event_count.notify();
  return std::pair(record.topic, std::move(packet));
}

bool ChannelReader::try_to_skip(const ChannelReader& older) {
  std::uint64_t expected = older.offset();
  return head_.as<ChannelHead>().previous.compare_exchange_strong(expected, older.previous());
}

void ChannelReader::release(FunctionRef<void()> unlist) {
  release_rings(context_.arena(), head_.as<ChannelHead>());
  unlist();
  context_.arena().release(head_extent_);
}

}  // namespace fanfold::detail
