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
  const FrameKind kind = FrameHead::of(frame).kind;
  if (kind == FrameKind::close_pool) {
    is_closing_ = true;
  } else if (!has_ended_) {
    const std::lock_guard lock(mutex_);
    if (kind == FrameKind::cuttings) {
      cuttings_ = std::move(frame);
    } else {
      frames_.push_back(std::move(frame));
    }
  }
  inbox_->wake();
}

void Agent::retire() {
  if (!is_retiring_.exchange(true)) inbox_->wake();
}

PoolSpec Agent::pool_spec(PoolTerms terms) const {
  const Demand& demand = terms.demand;
  const unsigned runners = demand.runners_for(usable_cores(), site_.workers);
  const std::string shortage = demand.shortage(runners, usable_cores(), terms.devices.size());
  if (!shortage.empty()) throw InvalidInput(shortage);
  return {.keeper = site_.find_keeper(terms.keeper),
          .setup = std::move(terms.setup),
          .workers = demand.gpus == 0 ? runners : terms.devices.size() / demand.gpus,
          .threads = demand.threads,
          .engine = "shm",
          .is_away = site_.is_away,
          .gpus = demand.gpus,
          .devices = std::move(terms.devices)};
}

void Agent::live(PoolTerms terms) {
  bool is_fit = false;
  std::optional<LocalPool> pool;
  try {
    const PoolSpec spec = pool_spec(std::move(terms));
    is_fit = true;
    pool.emplace(spec, check_pool(spec), liveness_period());
    while (!is_closing_ && !is_retiring_ && !pool->is_ready()) inbox_->take(Clock::now() + starting_period);
    if (!is_closing_ && !is_retiring_) serve(*pool);
  } catch (...) {
    fault_ = {!is_fit || (pool && pool->is_unfit()) ? FrameKind::unfit : FrameKind::broken,
              describe_current_exception()};
    PacketWriter frame = start_frame(pool_, fault_->kind);
    frame.put_text(fault_->reason);
    send(std::move(frame));
  }
  pool.reset();
  outfitter_.reset();
  has_ended_ = true;
}

void Agent::serve(LocalPool& pool) {
  outfitter_ = std::make_unique<Outfitter>(
      HostCache::Sender{[this, &pool](const auto& cuttings) { return fetch(pool, cuttings); },
                        [this, &pool] {
                          owes_pulse_ = true;
                          collect(pool, inbox_->take({}));
                          tend(pool);
                        }});
  send(start_frame(pool_, FrameKind::ready, pool.workers()));
  for (bool is_busy = false; !is_closing_ && (is_busy || !has_retired_); is_busy = tend(pool)) {
    collect(pool, inbox_->take(Clock::now() + (is_busy ? busy_period : pulse_period)));
    pool.is_ready();
    // Waiting for files may have used up the wake-up for frames that came meanwhile.
    for (std::deque<Packet> frames = take_frames(); !frames.empty(); frames = take_frames()) {
      for (Packet& frame : frames) obey(pool, std::move(frame));
    }
    if (is_retiring_ && !std::exchange(has_retired_, true)) send(start_frame(pool_, FrameKind::retiring));
  }
}

bool Agent::tend(LocalPool& pool) {
  bool is_busy = false;
  for (auto& [id, job] : jobs_) {
    if (job.consignment.is_empty()) continue;
    if (job.local) job.consignment.set_lookahead(pool.lookahead(*job.local));
    give_back(pool, job, has_retired_ ? most_tasks : job.consignment.surplus());
    report(id, job);
    is_busy = is_busy || !job.consignment.is_empty();
  }
  // Any frame gets an answer, so that a host that was once silent is trusted again.
  if ((owes_pulse_ || !jobs_.empty()) && Clock::now() >= next_pulse_)
    send(start_frame(pool_, FrameKind::pulse));
  return is_busy;
}

std::optional<std::vector<Blob>> Agent::fetch(LocalPool& pool, const std::vector<Cutting>& cuttings) {
  PacketWriter frame = start_frame(pool_, FrameKind::want);
  for (const Cutting& cutting : cuttings) frame.put(cutting);
  send(std::move(frame));
  std::optional<Packet> answer;
  while (!answer && !is_closing_) {
    owes_pulse_ = true;
    collect(pool, inbox_->take(Clock::now() + busy_period));
    tend(pool);
    const std::lock_guard lock(mutex_);
    answer.swap(cuttings_);
  }
  if (!answer) return std::nullopt;
  PacketReader in(std::move(*answer));
  in.get<FrameHead>();
  std::vector<Blob> parts;
  while (in.bytes_left() > 0) parts.push_back(in.blob());
  return parts.empty() ? std::nullopt : std::optional(std::move(parts));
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
  if (is_closing_) return;
  if (kind == FrameKind::stock) return stock(pool, in);
  const auto id = in.get<JobId>();
  if (kind == FrameKind::assign) return assign(pool, id, in, bytes);
  if (kind == FrameKind::open_job) return open(pool, id, in);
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

void Agent::stock(LocalPool& pool, PacketReader& in) {
  Stock code = read_stock(in);
  std::vector<Parcel> parcels(in.size());
  for (Parcel& parcel : parcels) parcel = in.get<Parcel>();
  pool.stock(parcels.empty() ? code : outfitter_->obtain(parcels));
}

void Agent::open(LocalPool& pool, JobId id, PacketReader& in) {
  const auto header = in.get<protocol::JobHeader>();
  auto policy = in.get<JobPolicy>();
  policy.delay = {};  // the coordinator keeps it, for all hosts together
  Workplace workplace = Workplace::read(in);
  const bool is_void = site_.is_away && !outfitter_->prepare(workplace);
  jobs_.emplace(id, Job{{decode(in), header, policy, inbox_, true, false, std::move(workplace)},
                        {header, pool.workers()},
                        std::nullopt,
                        is_void});
}

void Agent::assign(LocalPool& pool, JobId id, PacketReader& in, std::size_t bytes) {
  Job& job = jobs_.at(id);
  const auto range = in.get<Range>();
  job.consignment.receive(range, bytes);
  if (is_retiring_ || job.is_void) return job.consignment.give_back(range);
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
