#include "transport/shm/rounds.hpp"

#include <sched.h>

#include <algorithm>

#include "transport/shm/shm_team.hpp"

namespace fanfold::detail {

// A short note shares the mark's cache line, so one transfer between cores brings both. The marks lie
// together, because each page that a member touches is dear after a switch of processes.
struct alignas(cache_gap) Rounds::Mark {
  std::atomic<std::uint64_t> round;
  std::uint64_t note_size;
  std::array<std::byte, cache_gap - 16> short_note;
};

namespace {

constexpr std::uint64_t rounds_per_balance = 128;

}  // namespace

std::uint64_t Rounds::notes_size(std::size_t members) {
  return sizeof(Head) + 2 * members * (sizeof(Mark) + eager_capacity);
}

std::uint64_t Rounds::memory_size(std::size_t members) {
  return Arena::rounded(notes_size(members)) + 2 * members * lane_size(members);
}

Rounds::Rounds(ShmContext& shm_context, ShmTeam& team, Extent memory)
    : shm_context_(shm_context),
      team_(team),
      size_(team.members().size()),
      me_(team.position()),
      memory_(memory),
      posted_(size_),
      sources_(size_) {
  const Extent notes{memory.offset, notes_size(size_)};
  shm_context.arena().commit(notes);
  notes_ = shm_context.arena().map(notes);
}

Rounds::Mark& Rounds::mark(std::size_t position, std::uint64_t round) const {
  return reinterpret_cast<Mark*>(notes_.data() + sizeof(Head))[buffer_of(position, round)];
}

std::byte* Rounds::note(std::size_t position, std::uint64_t round, std::size_t size) const {
  if (size <= sizeof(Mark::short_note)) return mark(position, round).short_note.data();
  return notes_.data() + sizeof(Head) + 2 * size_ * sizeof(Mark) +
         buffer_of(position, round) * eager_capacity;
}

bool Rounds::has_arrived(std::size_t position) const {
  return position == me_ || mark(position, round_).round.load(std::memory_order_acquire) >= round_;
}

void Rounds::meet(Deadline& deadline) {
  ++round_;
  mark(me_, round_).round.store(round_, std::memory_order_release);
  for (awaited_ = 0; awaited_ < size_ && has_arrived(awaited_);) ++awaited_;
  if (round_ % rounds_per_balance == 0 && shm_context_.is_crowded() && shm_context_.yields_are_quick())
    balance();
  if (awaited_ < size_) await_arrivals(deadline);
  // The last to arrive does not sleep, so it is enough that each member rings on its way out.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (notes_.as<Head>().slept_in[round_ % 2].load(std::memory_order_relaxed) == round_) wake_sleepers();
  prepare_to_write(&mark(me_, round_ + 1));
}

// Those who sleep in the next round are left alone, or each that leaves this one late would wake them all.
void Rounds::wake_sleepers() {
  const auto& sleeps_in = notes_.as<Head>().sleeps_in;
  for (std::size_t position = 0; position < size_; ++position) {
    if (sleeps_in[position] == round_) shm_context_.slot(team_.members()[position]).event_count.ring();
  }
}

int Rounds::note_core() {
  std::atomic<std::int16_t>& noted = notes_.as<Head>().cores[me_];
  const auto here = static_cast<std::int16_t>(::sched_getcpu());
  if (noted.load(std::memory_order_relaxed) != here) noted.store(here, std::memory_order_relaxed);
  return here;
}

// A round takes as long as the fullest core needs, and the kernel is slow to move a process whose cache is
// warm. So the last member on a core that has two too many moves over. It stays free to run anywhere.
void Rounds::balance() {
  auto& cores = notes_.as<Head>().cores;
  const int here = note_core();
  const auto members_on = [&](int core, std::size_t first) {
    return std::count_if(cores.begin() + first, cores.begin() + size_,
                         [core](const auto& other) { return other.load(std::memory_order_relaxed) == core; });
  };
  const auto crowd = members_on(here, 0);
  cpu_set_t allowed;
  const bool is_for_another = shm_context_.is_crowded() && members_on(here, me_ + 1) > 0;
  if (crowd < 2 || is_for_another || ::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (!CPU_ISSET(core, &allowed) || members_on(core, 0) > crowd - 2) continue;
    cpu_set_t target;
    CPU_ZERO(&target);
    CPU_SET(core, &target);
    cores[me_].store(static_cast<std::int16_t>(core), std::memory_order_relaxed);
    if (::sched_setaffinity(0, sizeof target, &target) == 0) ::sched_setaffinity(0, sizeof allowed, &allowed);
    return;
  }
}

void Rounds::await_arrivals(Deadline& deadline) {
  const auto all_arrived = [this] {
    while (awaited_ < size_ && has_arrived(awaited_)) ++awaited_;
    return awaited_ == size_;
  };
  bool may_share_core = false;
  const auto is_in_the_way = [&] {
    const auto& cores = notes_.as<Head>().cores;
    const int here = note_core();
    for (std::size_t position = awaited_; position < size_; ++position) {
      if (cores[position].load(std::memory_order_relaxed) == here && !has_arrived(position))
        return may_share_core = true;
    }
    return false;
  };
  if (!shm_context_.spin(all_arrived, is_in_the_way)) {
    Head& head = notes_.as<Head>();
    head.sleeps_in[me_] = round_;
    head.slept_in[round_ % 2] = round_;
    team_.sleep(all_arrived, awaited_, deadline);
    head.sleeps_in[me_].store(0, std::memory_order_relaxed);
    may_share_core = true;  // in a virtual machine, a sleeper mostly wakes on the core that woke it
  }
  if (may_share_core && !shm_context_.is_crowded() && shm_context_.yields_are_quick()) balance();
}

std::span<const ByteView> Rounds::eager_allgather(ByteView head, ByteView content, Deadline& deadline) {
  const std::size_t size = head.size() + content.size();
  std::byte* own = note(me_, round_ + 1, size);
  copy_bytes(content, copy_bytes(head, own));
  mark(me_, round_ + 1).note_size = size;
  meet(deadline);
  for (std::size_t position = 0; position < size_; ++position) {
    if (position == me_) continue;
    const std::size_t theirs = mark(position, round_).note_size;
    posted_[position] = {note(position, round_, theirs), theirs};
  }
  return posted_;
}

}  // namespace fanfold::detail
