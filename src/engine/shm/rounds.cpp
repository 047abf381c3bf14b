#include "engine/shm/rounds.hpp"

#include <sched.h>

#include "engine/shm/shm_team.hpp"
#include "value/combine.hpp"

namespace fanfold::detail {

struct alignas(cache_gap) Rounds::Head {
  /// Chosen by the first member that needs lanes.
  std::atomic<std::size_t> lane_bytes;
};

// A short note shares the mark's cache line, so one transfer between cores brings both.
struct alignas(cache_gap) Rounds::Note {
  std::atomic<std::uint64_t> round;
  std::uint32_t size;
  std::atomic<int> core;
  std::array<std::byte, note_capacity> bytes;
  /// Keeps the marks out of each other's cache sets.
  std::array<std::byte, cache_gap> stagger;
};

namespace {

// With a core each, short rounds keep the data in cache and both sides busy. Without, each round costs
// every member a switch of processes.
constexpr std::size_t short_lane = 64U << 10U;
constexpr std::size_t long_lane = 256U << 10U;
constexpr std::size_t line = 64;
// Up to here, reading everybody's whole input beats a second round.
constexpr std::size_t most_read_whole = 64U << 10U;

template <class Byte>
std::span<Byte> piece(std::span<Byte> whole, std::size_t offset, std::size_t size) {
  offset = std::min(offset, whole.size());
  return whole.subspan(offset, std::min(size, whole.size() - offset));
}

void copy_bytes(std::byte* to, const std::byte* from, std::size_t size) {
  if (size != 0 && to != from) std::memcpy(to, from, size);
}

}  // namespace

std::uint64_t Rounds::memory_size(std::size_t members) {
  return Arena::rounded(sizeof(Head) + 2 * members * sizeof(Note)) + 2 * members * long_lane;
}

Rounds::Rounds(Hall& hall, ShmTeam& team, Extent memory)
    : hall_(hall),
      team_(team),
      size_(team.members().size()),
      me_(team.position()),
      memory_(memory),
      posted_(size_),
      sources_(size_) {
  const Extent notes{memory.offset, sizeof(Head) + 2 * size_ * sizeof(Note)};
  hall.arena().commit(notes);
  notes_ = hall.arena().map(notes);
}

Rounds::Note& Rounds::note(std::size_t position, std::uint64_t round) const {
  return reinterpret_cast<Note*>(notes_.data() + sizeof(Head))[2 * position + round % 2];
}

std::byte* Rounds::lane(std::size_t position, std::uint64_t round) const {
  return lanes_.data() + (2 * position + round % 2) * lane_bytes_;
}

void Rounds::open_lanes() {
  if (lane_bytes_ != 0) return;
  std::size_t chosen = 0;
  const std::size_t wanted = hall_.is_crowded() ? long_lane : short_lane;
  if (notes_.as<Head>().lane_bytes.compare_exchange_strong(chosen, wanted)) chosen = wanted;
  const Extent lanes{memory_.offset + memory_.size - 2 * size_ * long_lane, 2 * size_ * chosen};
  hall_.arena().commit(lanes);
  lanes_ = hall_.arena().map(lanes);
  lane_bytes_ = chosen;
}

bool Rounds::has_arrived(std::size_t position) const {
  return position == me_ || note(position, round_).round.load(std::memory_order_acquire) >= round_;
}

void Rounds::meet(Deadline& deadline) {
  const int core = ::sched_getcpu();
  Note& mine = note(me_, ++round_);
  mine.core.store(core, std::memory_order_relaxed);
  mine.round.store(round_, std::memory_order_release);

  std::size_t next = 0;
  const auto all_arrived = [this, &next] {
    while (next < size_ && has_arrived(next)) ++next;
    return next == size_;
  };
  const auto is_in_the_way = [this, &next] {
    const int here = ::sched_getcpu();
    for (std::size_t position = next; position < size_; ++position) {
      if (note(position, round_ - 1).core.load(std::memory_order_relaxed) == here && !has_arrived(position)) {
        return true;
      }
    }
    return false;
  };
  if (!all_arrived()) team_.await(all_arrived, is_in_the_way, next, deadline);
  // The last to arrive does not sleep, so it is enough that each member rings on its way out.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  team_.ring_all();
}

std::span<std::byte, Shortcuts::note_capacity> Rounds::blank_note() { return note(me_, round_ + 1).bytes; }

std::span<const ByteView> Rounds::exchange_notes(std::size_t size, Deadline& deadline) {
  note(me_, round_ + 1).size = static_cast<std::uint32_t>(size);
  meet(deadline);
  for (std::size_t position = 0; position < size_; ++position) {
    const Note& posted = note(position, round_);
    posted_[position] = {posted.bytes.data(), position == me_ ? size : posted.size};
  }
  return posted_;
}

void Rounds::stream(std::span<const Outgoing> outgoing, std::span<const Incoming> incoming,
                    std::size_t longest, Deadline& deadline) {
  open_lanes();
  for (std::size_t offset = 0; offset < longest; offset += lane_bytes_) {
    for (const Outgoing& each : outgoing) {
      const ByteView part = piece(each.bytes, offset, lane_bytes_);
      copy_bytes(lane(each.lane, round_ + 1), part.data(), part.size());
    }
    meet(deadline);
    for (const Incoming& each : incoming) {
      const std::span<std::byte> part = piece(each.bytes, offset, lane_bytes_);
      if (part.empty()) continue;
      copy_bytes(part.data(), each.own != nullptr ? each.own + offset : lane(each.lane, round_), part.size());
    }
  }
}

void Rounds::reduce(const Reduction& reduction, Deadline& deadline) {
  open_lanes();
  if (size_ <= 2 || size_ * reduction.input.size() <= most_read_whole)
    return reduce_whole(reduction, deadline);
  reduce_in_slices(reduction, deadline);
}

void Rounds::reduce_whole(const Reduction& reduction, Deadline& deadline) {
  for (std::size_t offset = 0; offset < reduction.input.size(); offset += lane_bytes_) {
    const ByteView mine = piece(reduction.input, offset, lane_bytes_);
    copy_bytes(lane(me_, round_ + 1), mine.data(), mine.size());
    meet(deadline);
    if (reduction.output == nullptr) continue;
    for (std::size_t position = 0; position < size_; ++position) sources_[position] = lane(position, round_);
    sources_[me_] = mine.data();
    combine_tree(reduction.op, reduction.dtype, sources_, reduction.ranks,
                 {reduction.output + offset, mine.size()});
  }
}

// Each member reduces one slice of every chunk. In one round it posts its input of chunk c, reduces its slice
// of c - 1, and collects the results of c - 2. A lane holds a slice for each other member, and its own
// result.
void Rounds::reduce_in_slices(const Reduction& reduction, Deadline& deadline) {
  const ByteView input = reduction.input;
  const std::size_t slice =
      std::min(lane_bytes_ / size_ / line, (input.size() - 1) / (size_ * line) + 1) * line;
  const std::size_t chunks = (input.size() - 1) / (slice * size_) + 1;
  const auto start = [&](std::size_t chunk, std::size_t position) {
    return (chunk * size_ + position) * slice;
  };

  const auto post = [&](std::size_t chunk) {
    for (std::size_t position = 0; position < size_; ++position) {
      const ByteView part = piece(input, start(chunk, position), slice);
      if (position != me_) copy_bytes(lane(me_, round_ + 1) + position * slice, part.data(), part.size());
    }
  };
  const auto reduce_own = [&](std::size_t chunk) {
    const ByteView mine = piece(input, start(chunk, me_), slice);
    for (std::size_t position = 0; position < size_; ++position) {
      sources_[position] = position == me_ ? mine.data() : lane(position, round_) + me_ * slice;
    }
    combine_tree(reduction.op, reduction.dtype, sources_, reduction.ranks,
                 {lane(me_, round_ + 1) + me_ * slice, mine.size()});
  };
  const auto collect = [&](std::size_t chunk) {
    if (reduction.output == nullptr) return;
    for (std::size_t position = 0; position < size_; ++position) {
      const auto part = piece(std::span(reduction.output, input.size()), start(chunk, position), slice);
      copy_bytes(part.data(), lane(position, round_) + position * slice, part.size());
    }
  };

  for (std::size_t chunk = 0; chunk <= chunks; ++chunk) {
    if (chunk >= 2) collect(chunk - 2);
    if (chunk >= 1) reduce_own(chunk - 1);
    if (chunk < chunks) post(chunk);
    meet(deadline);
  }
  collect(chunks - 1);
}

}  // namespace fanfold::detail
