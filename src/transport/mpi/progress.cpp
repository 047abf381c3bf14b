// Who polls MPI, and when. MPI cannot wake a sleeper, so all waiting is polling with ever longer naps.
#include <sched.h>
#include <sys/prctl.h>

#include "transport/mpi/fabric.hpp"

namespace fanfold::detail {
namespace {

/// A few microseconds' worth, in which a caller neither reads the clock nor yields.
constexpr int eager_polls = 256;
/// How long a caller goes on after the last movement: while nothing is under way, and during a transfer.
constexpr Duration timeout_when_idle = 200us;
constexpr Duration timeout_in_transfer = 2ms;
/// So that the caller gets to look at its deadline.
constexpr Duration longest_spin = 20ms;

constexpr Duration shortest_nap = 20us;
/// Bounds both how late an idle rank answers and what it costs.
constexpr Duration longest_nap = 1ms;

/// The thread's sleep after `idle` without movement. A transfer may move only when it is polled.
Duration nap_after(Duration idle, bool is_in_transfer) {
  if (idle < (is_in_transfer ? 300us : shortest_nap)) return Duration::zero();
  return std::clamp(idle / (is_in_transfer ? 16 : 4), shortest_nap, longest_nap);
}

}  // namespace

bool MpiFabric::spin(FunctionRef<bool()> ready) {
  if (ready()) return true;
  has_caller_polled_.store(true, std::memory_order_relaxed);
  for (int polls = 0; polls < eager_polls; ++polls) {
    poll();
    if (ready()) return true;
  }
  const TimePoint start = Clock::now();
  for (TimePoint now = start, moved = start;
       now - moved < (is_busy() ? timeout_in_transfer : timeout_when_idle) && now - start < longest_spin;) {
    const bool has_moved = poll();
    if (ready()) return true;
    if (!has_moved) ::sched_yield();
    now = Clock::now();
    if (has_moved) moved = now;
  }
  has_caller_polled_.store(false, std::memory_order_relaxed);
  rouse();
  return false;
}

bool MpiFabric::await(FunctionRef<bool()> ready, Deadline& deadline) {
  if (spin(ready)) return true;
  for (bool signalled = false;;) {
    const std::uint32_t armed = news_.arm();
    if (ready()) return true;
    const Duration limit = deadline.next_sleep(signalled);
    if (limit == Duration::zero()) return false;
    signalled = news_.sleep(armed, limit);
  }
}

void MpiFabric::rouse() {
  is_roused_ = true;
  alarm_.ring();
}

void MpiFabric::keep_moving() {
  ::prctl(PR_SET_TIMERSLACK, 5000);
  for (TimePoint moved = Clock::now(); !is_stopping_ && !is_closed_ && !has_failed_;) {
    // One poll may only fetch what the next finds.
    const bool has_moved = poll() || poll();
    const TimePoint now = Clock::now();
    if (has_moved || is_roused_.exchange(false)) moved = now;
    Duration nap = nap_after(now - moved, is_busy());
    // A caller that polls for itself would only lose its core to this thread.
    if (has_caller_polled_.exchange(false, std::memory_order_relaxed)) nap = longest_nap;
    if (nap == Duration::zero()) continue;
    const std::uint32_t armed = alarm_.arm();
    if (!is_roused_ && !is_stopping_) alarm_.sleep(armed, is_needed_ || is_busy() ? nap : 3600s);
  }
}

void MpiFabric::stop() {
  is_stopping_ = true;
  alarm_.ring();
  if (thread_.joinable()) thread_.join();
  const std::lock_guard lock(polling_);
  if (!is_closed_ && !has_failed_) fail("MPI has been finalised");
}

}  // namespace fanfold::detail
