#include "map/hosts/agent.hpp"

#include "base/overloaded.hpp"
#include "base/process.hpp"
#include "base/settings.hpp"
#include "value/encoding.hpp"

namespace fanfold::detail {
namespace {

constexpr Duration pulse_period = HostDispatcher::patience / 6;
constexpr Duration busy_period = 10ms;
constexpr Duration starting_period = 2ms;

}  // namespace

Agent::Agent(PoolNumber pool, PoolTerms terms, Site site, std::function<void(Packet)> reply)
    : pool_(pool),
      site_(std::move(site)),
      reply_(std::move(reply)),
      thread_(
          start_thread("ff-agent", [this, terms = std::move(terms)]() mutable { live(std::move(terms)); })) {}

Agent::~Agent() {
  is_closing_ = true;
  inbox_->wake();
  thread_.join();
}

void Agent::take(Packet frame) {
  if (FrameHead::of(frame).kind == FrameKind::close_pool) {
    is_closing_ = true;
  } else if (!has_ended_) {
    const std::lock_guard lock(mutex_);
    frames_.push_back(std::move(frame));
  }
  inbox_->wake();
}

void Agent::retire() {
  if (!is_retiring_.exchange(true)) inbox_->wake();
}

void Agent::live(PoolTerms terms) {
  FrameKind kind_of_fault = FrameKind::unfit;
  try {
    PoolSpec spec{.keeper = site_.find_keeper(terms.keeper),
                  .setup = std::move(terms.setup),
                  .workers = site_.workers,
                  .threads = terms.threads,
                  .engine = "shm",
                  .is_away = site_.is_away};
    if (!spec.workers && terms.workers > 0) spec.workers = terms.workers;
    kind_of_fault = FrameKind::broken;
    LocalPool pool(spec, check_pool(spec), liveness_period());
    while (!is_closing_ && !is_retiring_ && !pool.is_ready()) inbox_->take(Clock::now() + starting_period);
    if (!is_closing_ && !is_retiring_) serve(pool);
  } catch (...) {
    fault_ = {kind_of_fault, describe_current_exception()};
    PacketWriter frame = start_frame(pool_, fault_->kind);
    frame.put_text(fault_->reason);
    send(std::move(frame));
  }
  has_ended_ = true;
}

void Agent::serve(LocalPool& pool) {
  send(start_frame(pool_, FrameKind::ready, pool.workers()));
  bool has_retired = false;
  for (bool is_busy = false; !is_closing_ && (is_busy || !has_retired);) {
    collect(pool, inbox_->take(Clock::now() + (is_busy ? busy_period : pulse_period)));
    pool.is_ready();
    for (Packet& frame : take_frames()) obey(pool, std::move(frame));
    if (is_retiring_ && !std::exchange(has_retired, true)) send(start_frame(pool_, FrameKind::retiring));

    is_busy = false;
    for (auto& [id, job] : jobs_) {
      if (job.consignment.is_empty()) continue;
      if (job.local) job.consignment.set_lookahead(pool.lookahead(*job.local));
      give_back(pool, job, has_retired ? most_tasks : job.consignment.surplus());
      report(id, job);
      is_busy = is_busy || !job.consignment.is_empty();
    }
    // Any frame gets an answer, so that a host that was once silent is trusted again.
    if ((owes_pulse_ || !jobs_.empty()) && Clock::now() >= next_pulse_)
      send(start_frame(pool_, FrameKind::pulse));
  }
}

std::deque<Packet> Agent::take_frames() {
  const std::lock_guard lock(mutex_);
  return std::exchange(frames_, {});
}

void Agent::obey(LocalPool& pool, Packet frame) {
  using Running = Coordinator::Running;
  owes_pulse_ = true;
  const std::size_t bytes = frame.size();
  PacketReader in(std::move(frame));
  const FrameKind kind = in.get<FrameHead>().kind;
  const auto id = in.get<JobId>();
  if (kind == FrameKind::assign) return assign(pool, id, in, bytes);
  if (kind == FrameKind::open_job) {
    const auto header = in.get<protocol::JobHeader>();
    auto policy = in.get<JobPolicy>();
    policy.delay = {};  // the coordinator keeps it, for all hosts together
    jobs_.emplace(id,
                  Job{{decode(in), header, policy, inbox_, true}, {header, pool.workers()}, std::nullopt});
    return;
  }
  Job& job = jobs_.at(id);
  if (kind == FrameKind::recall) {
    give_back(pool, job, in.get<Index>());
    report(id, job);
    return send(start_frame(pool_, FrameKind::recalled));
  }
  const bool closes = kind == FrameKind::close_job;
  if (job.local) pool.stop(*job.local, closes || in.get<bool>() ? Running::kill : Running::finish);
  if (!closes) return;
  if (job.local) jobs_by_local_id_.erase(*job.local);
  jobs_.erase(id);
}

void Agent::assign(LocalPool& pool, JobId id, PacketReader& in, std::size_t bytes) {
  Job& job = jobs_.at(id);
  const auto range = in.get<Range>();
  job.consignment.receive(range, bytes);
  if (is_retiring_) return job.consignment.give_back(range);
  if (!job.local) {
    job.local = pool.open(job.spec);
    jobs_by_local_id_.emplace(*job.local, id);
  }
  for (Index first = range.lo; first < range.hi; first += block_.size()) {
    block_.read(in);
    pool.push(*job.local, {first, first + block_.size()}, block_, first, Haste::at_once);
  }
  block_.reset(0);
}

void Agent::collect(LocalPool& pool, std::deque<Outcome> outcomes) {
  const TimePoint now = Clock::now();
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
  for (const JobId local : heard_of) pool.resume(local);
}

void Agent::give_back(LocalPool& pool, Job& job, Index most) {
  if (most == 0 || !job.local) return;
  for (const Range range : pool.take_back(*job.local, most)) job.consignment.give_back(range);
}

void Agent::report(JobId id, Job& job) {
  const TimePoint now = Clock::now();
  if (!job.consignment.wants_to_report(now)) return;
  PacketWriter frame = start_frame(pool_, FrameKind::report, id);
  job.consignment.report(frame, now);
  send(std::move(frame));
}

void Agent::send(PacketWriter frame) {
  reply_(frame.finish());
  owes_pulse_ = false;
  next_pulse_ = Clock::now() + pulse_period;
}

}  // namespace fanfold::detail
