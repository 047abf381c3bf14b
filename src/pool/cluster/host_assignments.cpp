// The part of `HostDispatcher` that chooses where tasks go.
#include <bit>
#include <cmath>
#include <utility>

#include "pool/cluster/host_dispatcher.hpp"

namespace fanfold::detail {
namespace {

// With frames of limited size, a host can start on one frame while the next frame is on its way.
constexpr Index largest_assignment = Index{1} << 14U;
// A host whose room is less than this fraction of a runner is not worth a frame.
constexpr double least_room = 0.25;
// How many tasks a host may hold for each runner, by the number of lost hosts that those tasks were on. After
// two losses a host holds only the tasks that it runs, so a third loss counts only against running tasks.
constexpr std::array<Index, losses_before_isolation> depth_after_losses{max_tasks, 256, 1};

}  // namespace

void HostDispatcher::update_load(HostId id) {
  Host& host = hosts_.at(id);
  with_room_.erase({host.crowding, id});
  host.unfinished = 0;
  host.room = host.runners;
  for (const auto& [job, share] : host.shares) {
    host.unfinished += share.unfinished();
    host.room -= static_cast<double>(share.unfinished()) / static_cast<double>(share.credit.depth);
  }
  host.crowding = static_cast<double>(host.unfinished) / host.runners;
  if (host.unfinished == 0) host.reserved = false;
  if (host.trusted && !host.retired && !host.reserved && host.room >= least_room)
    with_room_.emplace(host.crowding, id);
}

std::optional<HostDispatcher::Order> HostDispatcher::next_order(TimePoint now) {
  if (orders_.empty() && !assign(now)) return std::nullopt;
  Order order = std::move(orders_.front());
  orders_.pop_front();
  return order;
}

bool HostDispatcher::assign(TimePoint now) {
  const auto [id, job] = current_turn(now, !with_room_.empty());
  if (job == nullptr) return false;
  const HostId host = with_room_.begin()->second;
  const Range range = next_assignment(id, hosts_.at(host));
  // The job stays first in the round-robin order, so all jobs wait. Otherwise the other jobs would keep every
  // host too full for it.
  if (range.empty()) return false;
  end_turn(*job, now);
  job->waiting.remove(range);
  const auto [share, is_new] = hosts_.at(host).shares.try_emplace(id);
  share->second.held.add(range);
  if (is_new) job->hosts.insert(host);
  orders_.emplace_back(Assign{host, id, range, is_new});
  update_load(host);
  update_job(id);
  return true;
}

Range HostDispatcher::next_assignment(JobId id, Host& host) {
  const ClusterTasks& job = jobs_.at(id);
  Range range = job.waiting.next();
  std::size_t losses = 0;
  while (losses < losses_before_isolation && job.lost_with_host[losses].contains(range.lo)) ++losses;
  if (losses == losses_before_isolation) {
    host.reserved = host.unfinished == 0;
    return {range.lo, range.lo + (host.reserved ? 1 : 0)};
  }
  if (const Range worse = job.lost_with_host[losses].next(range.lo); !worse.empty())
    range.hi = std::min(range.hi, worse.lo);

  const auto share = host.shares.find(id);
  const Index depth = share == host.shares.end() ? 1 : share->second.credit.depth;
  const Index max_held = depth_after_losses[losses] * host.runners;
  const Index count = std::min({static_cast<Index>(std::ceil(host.room * static_cast<double>(depth))),
                                (job.unsettled.count() * host.runners + runners_ - 1) / runners_,
                                max_held - std::min(max_held, host.unfinished),
                                job.policy.delay > Duration{} ? 1 : largest_assignment});
  // A range that ends on a multiple of a power of two folds into few nodes.
  const Index grain = std::max<Index>(1, std::bit_floor(count) / 2);
  return {range.lo, std::min(range.hi, (range.lo + count) / grain * grain)};
}

// Work stealing between hosts. For each host that has an idle runner while nothing waits here, one of the
// most crowded hosts is asked to give back half of its unstarted tasks.
void HostDispatcher::balance() {
  if (has_turns()) return;
  auto idle_hosts = std::distance(with_room_.begin(), with_room_.lower_bound({1.0, 0}));
  if (idle_hosts == 0) return;
  std::vector<std::pair<double, HostId>> crowded;
  for (const auto& [id, host] : hosts_) {
    if (host.trusted && !host.recalling && host.crowding > 1) crowded.emplace_back(host.crowding, id);
  }
  std::sort(crowded.rbegin(), crowded.rend());
  for (auto victim = crowded.begin(); victim != crowded.end() && idle_hosts > 0; ++victim, --idle_hosts) {
    Host& host = hosts_.at(victim->second);
    const auto fewer = [](const auto& a, const auto& b) {
      return a.second.unfinished() < b.second.unfinished();
    };
    const JobId job = std::max_element(host.shares.begin(), host.shares.end(), fewer)->first;
    if (jobs_.at(job).paused || jobs_.at(job).stopped) continue;
    host.recalling = true;
    orders_.emplace_back(Recall{victim->second, job, (host.unfinished - host.runners + 1) / 2});
  }
}

}  // namespace fanfold::detail
