#include "engine/shm/rounds.hpp"

#include <sched.h>

#include <algorithm>

#include "base/copy.hpp"
#include "engine/shm/shm_team.hpp"
#include "value/combine.hpp"

namespace fanfold::detail {

struct alignas(cache_gap) Rounds::Head {
  /// Chosen by the first member that needs lanes.
  std::atomic<std::size_t> lane_bytes;
  /// Where each member last ran.
  std::array<std::atomic<std::int16_t>, most_members> cores;
};

// A short note shares the mark's cache line, so one transfer between cores brings both. The marks lie
// together, because each page that a member touches is dear after a switch of processes.
struct alignas(cache_gap) Rounds::Mark {
  std::atomic<std::uint64_t> round;
  std::uint64_t note_size;
  std::array<std::byte, cache_gap - 16> short_note;
};

namespace {

// With a core each, short rounds keep the data in cache and both sides busy. Without, each round costs
// every member a switch of processes.
constexpr std::size_t short_lane = 128U << 10U;
constexpr std::size_t long_lane = 256U << 10U;
constexpr std::size_t line = 64;
// Up to here, reading everybody's whole input beats a second round.
constexpr std::size_t most_read_whole = 64U << 10U;

// Results that together are this large cannot stay in cache.
constexpr std::size_t least_past_cache = 32U << 20U;

void deliver(std::span<std::byte> to, const std::byte* from, std::size_t all_results) {
  if (all_results < least_past_cache) return copy_between_cores(to.data(), from, to.size());
  copy_past_cache(to.data(), from, to.size());
  finish_copies_past_cache();
}

template <class Byte>
std::span<Byte> piece(std::span<Byte> whole, std::size_t offset, std::size_t size) {
  offset = std::min(offset, whole.size());
  return whole.subspan(offset, std::min(size, whole.size() - offset));
}

}  // namespace

std::uint64_t Rounds::notes_size(std::size_t members) {
  return sizeof(Head) + 2 * members * (sizeof(Mark) + note_capacity);
}

std::uint64_t Rounds::memory_size(std::size_t members) {
  return Arena::rounded(notes_size(members)) + 2 * members * long_lane;
}

Rounds::Rounds(Hall& hall, ShmTeam& team, Extent memory)
    : hall_(hall),
      team_(team),
      size_(team.members().size()),
      me_(team.position()),
      memory_(memory),
      posted_(size_),
      sources_(size_) {
  const Extent notes{memory.offset, notes_size(size_)};
  hall.arena().commit(notes);
  notes_ = hall.arena().map(notes);
}

Rounds::Mark& Rounds::mark(std::size_t position, std::uint64_t round) const {
  return reinterpret_cast<Mark*>(notes_.data() + sizeof(Head))[buffer_of(position, round)];
}

std::byte* Rounds::note(std::size_t position, std::uint64_t round, std::size_t size) const {
  if (size <= sizeof(Mark::short_note)) return mark(position, round).short_note.data();
  return notes_.data() + sizeof(Head) + 2 * size_ * sizeof(Mark) + buffer_of(position, round) * note_capacity;
}

std::byte* Rounds::lane(std::size_t position, std::uint64_t round) const {
  return lanes_.data() + buffer_of(position, round) * lane_bytes_;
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
  return position == me_ || mark(position, round_).round.load(std::memory_order_acquire) >= round_;
}

void Rounds::meet(Deadline& deadline) {
  ++round_;
  mark(me_, round_).round.store(round_, std::memory_order_release);
  for (awaited_ = 0; awaited_ < size_ && has_arrived(awaited_);) ++awaited_;
  if (awaited_ < size_) await_arrivals(deadline);
  // The last to arrive does not sleep, so it is enough that each member rings on its way out.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  team_.ring_all();
}

void Rounds::await_arrivals(Deadline& deadline) {
  const auto all_arrived = [this] {
    while (awaited_ < size_ && has_arrived(awaited_)) ++awaited_;
    return awaited_ == size_;
  };
  const auto is_in_the_way = [this] {
    auto& cores = notes_.as<Head>().cores;
    const auto here = static_cast<std::int16_t>(::sched_getcpu());
    if (cores[me_].load(std::memory_order_relaxed) != here) cores[me_].store(here, std::memory_order_relaxed);
    for (std::size_t position = awaited_; position < size_; ++position) {
      if (cores[position].load(std::memory_order_relaxed) == here && !has_arrived(position)) return true;
    }
    return false;
  };
  if (!hall_.spin(all_arrived, is_in_the_way)) team_.sleep(all_arrived, awaited_, deadline);
}

std::span<const ByteView> Rounds::exchange_notes(ByteView head, ByteView content, Deadline& deadline) {
  const std::size_t size = head.size() + content.size();
  std::byte* own = note(me_, round_ + 1, size);
  std::ranges::copy(content, std::ranges::copy(head, own).out);
  mark(me_, round_ + 1).note_size = size;
  meet(deadline);
  for (std::size_t position = 0; position < size_; ++position) {
    if (position == me_) continue;
    const std::size_t theirs = mark(position, round_).note_size;
    posted_[position] = {note(position, round_, theirs), theirs};
  }
  return posted_;
}

void Rounds::stream(std::span<const Outgoing> outgoing, std::span<const Incoming> incoming,
                    std::size_t longest, Deadline& deadline) {
  open_lanes();
  for (std::size_t offset = 0; offset < longest; offset += lane_bytes_) {
    for (const Outgoing& each : outgoing) {
      const ByteView part = piece(each.bytes, offset, lane_bytes_);
      copy_between_cores(lane(each.lane, round_ + 1), part.data(), part.size());
    }
    meet(deadline);
    for (const Incoming& each : incoming) {
      const std::span<std::byte> part = piece(each.bytes, offset, lane_bytes_);
      if (part.empty()) continue;
      deliver(part, each.own != nullptr ? each.own + offset : lane(each.lane, round_), size_ * longest);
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
    copy_between_cores(lane(me_, round_ + 1), mine.data(), mine.size());
    meet(deadline);
    if (reduction.output == nullptr) continue;
    for (std::size_t position = 0; position < size_; ++position) sources_[position] = lane(position, round_);
    sources_[me_] = mine.data();
    combine_tree(reduction.op, reduction.dtype, sources_, reduction.ranks,
                 {reduction.output + offset, mine.size()});
  }
}

// Each member reduces one slice of every chunk. In one round it posts its input of chunk c, reduces its slice
// of c - 1, and collects the results of c - 2.
void Rounds::reduce_in_slices(const Reduction& reduction, Deadline& deadline) {
  const ByteView input = reduction.input;
  const std::size_t slice =
      std::min(lane_bytes_ / size_ / line, (input.size() - 1) / (size_ * line) + 1) * line;
  const std::size_t chunks = (input.size() - 1) / (slice * size_) + 1;
  const auto start = [&](std::size_t chunk, std::size_t position) {
    return (chunk * size_ + position) * slice;
  };

  const auto share = [&](std::size_t from, std::size_t to, std::uint64_t round) {
    return round % 2 == 0 ? lane(from, 0) + to * slice : lane(to, 0) + from * slice;
  };
  const auto result = [&](std::size_t position, std::uint64_t round) {
    return lane(position, 1) + round % 2 * slice;
  };

  const auto post = [&](std::size_t chunk) {
    for (std::size_t position = 0; position < size_; ++position) {
      const ByteView part = piece(input, start(chunk, position), slice);
      if (position != me_) copy_between_cores(share(me_, position, round_ + 1), part.data(), part.size());
    }
  };
  const auto reduce_own = [&](std::size_t chunk) {
    const ByteView mine = piece(input, start(chunk, me_), slice);
    for (std::size_t position = 0; position < size_; ++position) {
      sources_[position] = position == me_ ? mine.data() : share(position, me_, round_);
    }
    combine_tree(reduction.op, reduction.dtype, sources_, reduction.ranks,
                 {result(me_, round_ + 1), mine.size()});
  };
  const auto collect = [&](std::size_t chunk) {
    if (reduction.output == nullptr) return;
    for (std::size_t position = 0; position < size_; ++position) {
      const auto part = piece(std::span(reduction.output, input.size()), start(chunk, position), slice);
      deliver(part, result(position, round_), size_ * input.size());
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
