#include "map/hosts/steward.hpp"

#include "base/overloaded.hpp"
#include "value/encoding.hpp"

namespace fanfold::detail {
namespace {

constexpr Duration pulse_period = HostDispatcher::patience / 6;
constexpr Duration busy_period = 10ms;

}  // namespace

Steward::Steward(PoolNumber pool, Surroundings surroundings) : pool_(pool), around_(std::move(surroundings)) {
  send(start_frame(pool_, FrameKind::ready, around_.workshop.workers()));
}

Duration Steward::patience() const { return is_busy_ ? busy_period : pulse_period; }

void Steward::retire() {
  if (!std::exchange(has_retired_, true)) send(start_frame(pool_, FrameKind::retiring));
}

void Steward::tend() {
  is_busy_ = false;
  for (auto& [id, job] : jobs_) {
    if (job.consignment.is_empty()) continue;
    if (job.local) job.consignment.set_lookahead(around_.workshop.lookahead(*job.local));
    give_back(job, has_retired_ ? most_tasks : job.consignment.surplus());
    report(id, job);
    is_busy_ = is_busy_ || !job.consignment.is_empty();
  }
  // Any frame gets an answer, so that a host that was once silent is trusted again.
  if ((owes_pulse_ || !jobs_.empty()) && around_.now() >= next_pulse_)
    send(start_frame(pool_, FrameKind::pulse));
}

void Steward::obey(Packet frame) {
  using Running = Coordinator::Running;
  owes_pulse_ = true;
  const std::size_t bytes = frame.size();
  PacketReader in(std::move(frame));
  const FrameKind kind = in.get<FrameHead>().kind;
  const auto id = in.get<JobId>();
  if (kind == FrameKind::assign) return assign(id, in, bytes);
  if (kind == FrameKind::open_job) return open(id, in);
  Job& job = jobs_.at(id);
  if (kind == FrameKind::recall) {
    give_back(job, in.get<Index>());
    report(id, job);
    return send(start_frame(pool_, FrameKind::recalled));
  }
  const bool closes = kind == FrameKind::close_job;
  if (job.local)
    around_.workshop.stop(*job.local, closes || in.get<bool>() ? Running::kill : Running::finish);
  if (!closes) return;
  if (job.local) jobs_by_local_id_.erase(*job.local);
  jobs_.erase(id);
}

void Steward::open(JobId id, PacketReader& in) {
  const auto header = in.get<protocol::JobHeader>();
  auto policy = in.get<JobPolicy>();
  policy.delay = {};  // the coordinator keeps it, for all hosts together
  Workplace workplace = Workplace::read(in);
  const bool is_void = !around_.prepare(workplace);
  jobs_.emplace(id, Job{{decode(in), header, policy, around_.inbox, true, false, std::move(workplace)},
                        {header, around_.workshop.workers()},
                        std::nullopt,
                        is_void});
}

void Steward::assign(JobId id, PacketReader& in, std::size_t bytes) {
  Job& job = jobs_.at(id);
  const auto range = in.get<Range>();
  job.consignment.receive(range, bytes);
  if (has_retired_ || job.is_void) return job.consignment.give_back(range);
  if (!job.local) {
    job.local = around_.workshop.open(job.spec);
    jobs_by_local_id_.emplace(*job.local, id);
  }
  for (Index first = range.lo; first < range.hi; first += block_.size()) {
    block_.read(in);
    around_.workshop.push(*job.local, {first, first + block_.size()}, block_, first, Haste::at_once);
  }
  block_.reset(0);
}

void Steward::collect(std::deque<Outcome> outcomes) {
  const TimePoint now = around_.now();
  std::set<JobId> heard_of;
  for (; !outcomes.empty(); outcomes.pop_front()) {
    const auto known = jobs_by_local_id_.find(outcomes.front().job);
    if (known == jobs_by_local_id_.end()) continue;
    heard_of.insert(known->first);
    Job& job = jobs_.at(known->second);
    std::visit(Overloaded{[&](FoldNode& node) { job.consignment.add(std::move(node), now); },
                          [&](Ended& ended) {
                            if (ended.breakage) throw PoolBroken(*ended.breakage);
                            job.consignment.give_back_all();
                            job.local.reset();
                            jobs_by_local_id_.erase(known);
                          },
                          [&](auto& other) { job.consignment.add(std::move(other)); }},
               outcomes.front().content);
  }
  for (const JobId local : heard_of) around_.workshop.resume(local);
}

void Steward::give_back(Job& job, Index most) {
  if (most == 0 || !job.local) return;
  for (const Range range : around_.workshop.take_back(*job.local, most)) job.consignment.give_back(range);
}

void Steward::report(JobId id, Job& job) {
  const TimePoint now = around_.now();
  if (!job.consignment.wants_to_report(now)) return;
  PacketWriter frame = start_frame(pool_, FrameKind::report, id);
  job.consignment.report(frame, now);
  send(std::move(frame));
}

void Steward::send(PacketWriter frame) {
  around_.reply(frame.finish());
  owes_pulse_ = false;
  next_pulse_ = around_.now() + pulse_period;
}

}  // namespace fanfold::detail
