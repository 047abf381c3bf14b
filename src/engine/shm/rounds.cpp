#include "engine/shm/rounds.hpp"

#include <sched.h>
#include <sys/uio.h>

#include <algorithm>

#include "base/copy.hpp"
#include "engine/shm/shm_team.hpp"
#include "value/combine.hpp"

namespace fanfold::detail {

struct alignas(cache_gap) Rounds::Head {
  /// Chosen by the first member that needs lanes.
  std::atomic<std::size_t> lane_bytes;
  /// Set by a member that gives up while others may be reading its memory, which it may then change.
  std::atomic<bool> is_withdrawn;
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
constexpr std::uint64_t rounds_per_balance = 128;
// Up to here, reading everybody's whole input beats a second round.
constexpr std::size_t most_read_whole = 64U << 10U;

constexpr std::size_t least_fetched = 64U << 10U;
// Results that together are this large cannot stay in cache.
constexpr std::size_t least_past_cache = 32U << 20U;

void transfer(std::byte* to, const std::byte* from, std::size_t size, bool past_cache) {
  if (!past_cache) return copy_between_cores(to, from, size);
  copy_past_cache(to, from, size);
  finish_copies_past_cache();
}

// False where the system keeps processes from reading each other.
bool fetch(pid_t process, std::uintptr_t address, std::span<std::byte> into) {
  for (std::size_t done = 0; done < into.size();) {
    const iovec here{into.data() + done, into.size() - done};
    const iovec there{reinterpret_cast<void*>(address + done), here.iov_len};
    const ssize_t count = ::process_vm_readv(process, &here, 1, &there, 1, 0);
    if (count <= 0) return false;
    done += static_cast<std::size_t>(count);
  }
  return true;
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
  if (round_ % rounds_per_balance == 0 && hall_.is_crowded() && hall_.yields_are_quick()) balance();
  if (awaited_ < size_) await_arrivals(deadline);
  // The last to arrive does not sleep, so it is enough that each member rings on its way out.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  team_.ring_all();
}

// A round takes as long as the fullest core needs, and the kernel is slow to move a process whose cache is
// warm. So the last member on a core that has two too many moves over. It stays free to run anywhere.
void Rounds::balance() {
  const auto& cores = notes_.as<Head>().cores;
  const int here = ::sched_getcpu();
  const auto members_on = [&](int core, std::size_t first) {
    return std::count_if(cores.begin() + first, cores.begin() + size_,
                         [core](const auto& other) { return other.load(std::memory_order_relaxed) == core; });
  };
  const auto crowd = members_on(here, 0);
  cpu_set_t allowed;
  if (crowd < 2 || members_on(here, me_ + 1) > 0 || ::sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    return;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (!CPU_ISSET(core, &allowed) || members_on(core, 0) > crowd - 2) continue;
    cpu_set_t target;
    CPU_ZERO(&target);
    CPU_SET(core, &target);
    if (::sched_setaffinity(0, sizeof target, &target) == 0) ::sched_setaffinity(0, sizeof allowed, &allowed);
    return;
  }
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
  const bool is_huge = size_ * longest >= least_past_cache;
  for (std::size_t offset = 0; offset < longest; offset += lane_bytes_) {
    for (const Outgoing& each : outgoing) {
      const ByteView part = piece(each.bytes, offset, lane_bytes_);
      transfer(lane(each.lane, round_ + 1), part.data(), part.size(), is_huge && size_ == 2);
    }
    meet(deadline);
    for (const Incoming& each : incoming) {
      const std::span<std::byte> part = piece(each.bytes, offset, lane_bytes_);
      if (part.empty()) continue;
      transfer(part.data(), each.own != nullptr ? each.own + offset : lane(each.lane, round_), part.size(),
               is_huge);
    }
  }
}

// By lanes, the root would copy every part itself. Instead each member reads its own from the root's memory.
void Rounds::deal(std::size_t root, std::span<const Outgoing> outgoing, const Incoming& incoming,
                  std::uintptr_t origin, std::size_t longest, Deadline& deadline) {
  if (size_ > 2 && longest >= least_fetched && may_fetch_) {
    std::atomic<bool>& is_withdrawn = notes_.as<Head>().is_withdrawn;
    bool has_fetched = true;
    if (me_ == root) {
      transfer(incoming.bytes.data(), incoming.own, incoming.bytes.size(),
               size_ * longest >= least_past_cache);
    } else {
      has_fetched = fetch(hall_.slot(team_.members()[root]).process, origin, incoming.bytes);
      std::atomic_thread_fence(std::memory_order_seq_cst);
      has_fetched = has_fetched && !is_withdrawn;
    }
    try {
      constexpr std::array<std::byte, 1> refusal{};
      const auto refusals = exchange_notes({}, has_fetched ? ByteView() : refusal, deadline);
      may_fetch_ = has_fetched &&
                   std::all_of(refusals.begin(), refusals.end(), [](ByteView note) { return note.empty(); });
    } catch (...) {
      is_withdrawn = true;
      throw;
    }
    if (may_fetch_) return;
  }
  stream(outgoing, {&incoming, 1}, longest, deadline);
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
      transfer(part.data(), result(position, round_), part.size(), size_ * input.size() >= least_past_cache);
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
