#include "transport/shm/rounds.hpp"

#include <sched.h>

#include <algorithm>

#include "transport/shm/shm_team.hpp"

namespace fanfold::detail {

// A short payload shares the flag's cache line, so one transfer between cores brings both. The flags lie
// together, because each page that a member touches costs a TLB miss after a context switch.
struct alignas(cache_gap) Rounds::Flag {
  std::atomic<std::uint64_t> round;
  std::uint64_t payload_size;
  std::array<std::byte, cache_gap - 16> short_payload;
};

namespace {

constexpr std::uint64_t rounds_per_balance = 128;

}  // namespace

std::uint64_t Rounds::payloads_size(std::size_t members) {
  return sizeof(Head) + 2 * members * (sizeof(Flag) + eager_capacity);
}

std::uint64_t Rounds::memory_size(std::size_t members) {
  return Arena::rounded(payloads_size(members)) + 2 * members * copy_buffer_size(members);
}

Rounds::Rounds(ShmContext& context, ShmTeam& team, Extent memory)
    : context_(context),
      team_(team),
      size_(team.members().size()),
      me_(team.position()),
      memory_(memory),
      posted_(size_),
      sources_(size_) {
  const Extent payloads{memory.offset, payloads_size(size_)};
  context.arena().commit(payloads);
  control_ = context.arena().map(payloads);
}

Rounds::Flag& Rounds::flag(std::size_t position, std::uint64_t round) const {
  return reinterpret_cast<Flag*>(control_.data() + sizeof(Head))[buffer_of(position, round)];
}

std::byte* Rounds::payload(std::size_t position, std::uint64_t round, std::size_t size) const {
  if (size <= sizeof(Flag::short_payload)) return flag(position, round).short_payload.data();
  return control_.data() + sizeof(Head) + 2 * size_ * sizeof(Flag) +
         buffer_of(position, round) * eager_capacity;
}

bool Rounds::has_arrived(std::size_t position) const {
  return position == me_ || flag(position, round_).round.load(std::memory_order_acquire) >= round_;
}

void Rounds::arrive_and_wait(Deadline& deadline) {
  ++round_;
  flag(me_, round_).round.store(round_, std::memory_order_release);
  for (awaited_ = 0; awaited_ < size_ && has_arrived(awaited_);) ++awaited_;
  if (round_ % rounds_per_balance == 0 && context_.is_crowded() && context_.yields_are_quick()) balance();
  if (awaited_ < size_) await_arrivals(deadline);
  // The last member to arrive does not sleep, so it is enough that each member wakes the sleepers as it
  // leaves the round.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (control_.as<Head>().slept_in[round_ % 2].load(std::memory_order_relaxed) == round_) wake_sleepers();
  prepare_to_write(&flag(me_, round_ + 1));
}

// Members that sleep in the next round are not woken. Otherwise each member that leaves this round late would
// wake all of them.
void Rounds::wake_sleepers() {
  const auto& sleeps_in = control_.as<Head>().sleeps_in;
  for (std::size_t position = 0; position < size_; ++position) {
    if (sleeps_in[position] == round_) context_.slot(team_.members()[position]).event_count.notify();
  }
}

int Rounds::record_core() {
  std::atomic<std::int16_t>& recorded = control_.as<Head>().cores[me_];
  const auto here = static_cast<std::int16_t>(::sched_getcpu());
  if (recorded.load(std::memory_order_relaxed) != here) recorded.store(here, std::memory_order_relaxed);
  return here;
}

// A round takes as long as the fullest core needs, and the kernel is slow to move a process whose cache is
// warm. So a member migrates to a core that has at least two members fewer than its own. If the job has more
// members than cores, only the core's last member by position does so. Its affinity is restored afterwards.
void Rounds::balance() {
  auto& cores = control_.as<Head>().cores;
  const int here = record_core();
  const auto members_on = [&](int core, std::size_t first) {
    return std::count_if(cores.begin() + first, cores.begin() + size_,
                         [core](const auto& other) { return other.load(std::memory_order_relaxed) == core; });
  };
  const auto crowd = members_on(here, 0);
  cpu_set_t allowed;
  const bool is_for_another = context_.is_crowded() && members_on(here, me_ + 1) > 0;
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
  const auto shares_core_with_awaited = [&] {
    const auto& cores = control_.as<Head>().cores;
    const int here = record_core();
    for (std::size_t position = awaited_; position < size_; ++position) {
      if (cores[position].load(std::memory_order_relaxed) == here && !has_arrived(position))
        return may_share_core = true;
    }
    return false;
  };
  if (!context_.spin(all_arrived, shares_core_with_awaited)) {
    Head& head = control_.as<Head>();
    head.sleeps_in[me_] = round_;
    head.slept_in[round_ % 2] = round_;
    team_.sleep(all_arrived, awaited_, deadline);
    head.sleeps_in[me_].store(0, std::memory_order_relaxed);
    may_share_core = true;  // in a virtual machine, a sleeper mostly wakes on the core that woke it
  }
  if (may_share_core && !context_.is_crowded() && context_.yields_are_quick()) balance();
}

std::span<const ByteView> Rounds::eager_allgather(ByteView head, ByteView content, Deadline& deadline) {
  const std::size_t size = head.size() + content.size();
  std::byte* own = payload(me_, round_ + 1, size);
  copy_bytes(content, copy_bytes(head, own));
  flag(me_, round_ + 1).payload_size = size;
  arrive_and_wait(deadline);
  for (std::size_t position = 0; position < size_; ++position) {
    if (position == me_) continue;
    const std::size_t theirs = flag(position, round_).payload_size;
    posted_[position] = {payload(position, round_, theirs), theirs};
  }
  return posted_;
}

}  // namespace fanfold::detail
