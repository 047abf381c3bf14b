#include "engine/shm/hall.hpp"

#include <sched.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include <bit>

#include "base/hash.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"

namespace fanfold::detail {
namespace {

// A sleep and its wake-up cost some 10 to 50 microseconds, so shorter waits are best spent awake.
constexpr Duration longest_spin = 100us;
constexpr unsigned spins_per_look = 32;
constexpr unsigned looks_per_courtesy = 8;
constexpr unsigned most_yields = 32;
constexpr Duration slow_yield = 1ms;
constexpr int strikes_per_slow_yield = 4;
constexpr int most_strikes = 12;
constexpr Duration yield_ban = 100ms;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

std::uint64_t process_namespace() {
  struct stat status {};
  return ::stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

Hall::Hall(Fd arena, Fd news)
    : arena_(std::move(arena), sizeof(Lobby)),
      news_(std::move(news)),
      memory_(arena_.map({0, sizeof(Lobby)})) {
  arena_.count_in(lobby().used);
}

std::unique_ptr<Hall> Hall::build(const Place& place) {
  auto hall = std::make_unique<Hall>(memory_file(offsetof(Lobby, claims)),
                                     checked_fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an eventfd"));
  hall->arena().commit({sizeof(Lobby) - 1, 1});
  Lobby& lobby = hall->lobby();
  lobby.layout = Lobby::this_layout;
  lobby.incarnation = random_bits() | 1U;
  lobby.process_namespace = process_namespace();
  lobby.size = place.size.value_or(1);
  lobby.on_loss = place.on_loss;
  lobby.has_shortcuts = !setting("FANFOLD_TEST_MESSAGES_ONLY");
  return hall;
}

MemberId Hall::take_slot(Role role, Presence presence) {
  const MemberId member = lobby().slots_taken++;
  if (member >= most_members) {
    throw Error(text("the job has had {} members, which is the most that one job can", most_members));
  }
  slot(member).role = role;
  slot(member).process = presence == Presence::here ? ::getpid() : 0;
  slot(member).presence = presence;
  return member;
}

void Hall::enter(Role role) {
  cpu_set_t allowed;
  const bool known = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  for (unsigned core = 0; core < 64 * lobby().cores.size(); ++core) {
    if (!known || CPU_ISSET(core, &allowed)) lobby().cores[core / 64] |= std::uint64_t{1} << (core % 64);
  }
  me_ = take_slot(role, Presence::here);
  announce_change();
}

MemberId Hall::add_absentee(Role role) { return take_slot(role, Presence::never_came); }

// Whoever else marked it may have died before telling anybody.
void Hall::mark_gone(MemberId member, Presence how) {
  Presence here = Presence::here;
  slot(member).presence.compare_exchange_strong(here, how);
  announce_change();
  ring_all();
}

void Hall::announce_change() {
  ++lobby().changes;
  ::eventfd_write(news(), 1);
}

void Hall::ring_all() const {
  for (MemberId member = 0, end = slots_taken(); member < end; ++member) slot(member).bell.ring();
}

bool Hall::is_crowded() {
  const std::uint64_t changes = lobby().changes.load(std::memory_order_relaxed);
  std::uint64_t known = crowding_.load(std::memory_order_relaxed);
  if (known / 2 != changes) {
    int spare = 0;
    for (const auto& word : lobby().cores) spare += std::popcount(word.load());
    for (MemberId member = 0; member < slots_taken(); ++member) spare -= presence(member) == Presence::here;
    known = 2 * changes + (spare < 0);
    crowding_.store(known, std::memory_order_relaxed);
  }
  return known % 2 != 0;
}

// Beside a busy stranger, a yield costs a whole time slice, while a sleeper is woken ahead of it. So after a
// run of slow yields, this member sleeps instead for a while.
bool Hall::try_to_yield() {
  const TimePoint start = Clock::now();
  if (start < yields_resume_.load(std::memory_order_relaxed)) return false;
  ::sched_yield();
  const TimePoint end = Clock::now();
  const int strikes = yield_strikes_.load(std::memory_order_relaxed) +
                      (end - start > slow_yield ? strikes_per_slow_yield : -1);
  yield_strikes_.store(std::clamp(strikes, 0, most_strikes), std::memory_order_relaxed);
  if (strikes >= most_strikes) yields_resume_.store(end + yield_ban, std::memory_order_relaxed);
  return true;
}

bool Hall::spin(const Wait& wait) {
  std::optional<TimePoint> end;
  for (unsigned looks = 1, yields = 0; yields < most_yields; ++looks) {
    if (wait.is_in_the_way()) {
      if (!try_to_yield()) break;
      if (wait.ready()) return true;
      ++yields;
      continue;
    }
    for (unsigned spins = 0; spins < spins_per_look; ++spins) {
      if (wait.ready()) return true;
      relax();
    }
    if (looks % looks_per_courtesy != 0) continue;
    const TimePoint now = Clock::now();
    if (!end) end = now + longest_spin;
    if (now >= *end) break;
    if (is_crowded() && !try_to_yield()) break;
  }
  return false;
}

bool Hall::await(const Wait& wait, Deadline& deadline) {
  if (wait.ready() || spin(wait)) return true;
  Slot& mine = slot(me_);
  for (bool signalled = false;;) {
    const Duration limit = deadline.next_sleep(signalled);
    const std::uint32_t armed = mine.bell.arm();
    if (mine.clogged.load() && mine.clogged.exchange(false) && drain_) drain_();
    if (wait.ready() || wait.check()) return true;
    if (limit == Duration::zero()) return false;
    signalled = mine.bell.sleep(armed, limit);
    if (wait.ready()) return true;
  }
}

}  // namespace fanfold::detail
