#include "map/hosts/agent.hpp"

#include "base/process.hpp"
#include "base/settings.hpp"

namespace fanfold::detail {
namespace {

constexpr Duration fetching_period = 10ms;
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
          .devices = std::move(terms.devices),
          .log_sink = [this](const Blob& record) {
            PacketWriter frame = start_frame(pool_, FrameKind::log_record);
            frame.put_blob(record);
            reply_(frame.finish());
          }};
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
    reply_(frame.finish());
  }
  pool.reset();
  outfitter_.reset();
  has_ended_ = true;
}

void Agent::serve(LocalPool& pool) {
  const auto prepare = [this](Workplace& workplace) {
    return !site_.is_away || outfitter_->prepare(workplace);
  };
  Steward steward(pool_, {pool, inbox_, prepare, reply_, real_time});
  outfitter_ = std::make_unique<Outfitter>(HostCache::Sender{
      [&](const auto& cuttings) { return fetch(steward, cuttings); }, [&] { stay_in_touch(steward, {}); }});
  for (; !is_closing_ && !steward.has_ended(); steward.tend()) {
    steward.collect(inbox_->take(Clock::now() + steward.patience()));
    pool.is_ready();
    // Waiting for files may have used up the wake-up for frames that came meanwhile.
    for (std::deque<Packet> frames = take_frames(); !frames.empty(); frames = take_frames()) {
      for (Packet& frame : frames) obey(pool, steward, std::move(frame));
    }
    if (is_retiring_) steward.retire();
  }
}

void Agent::stay_in_touch(Steward& steward, TimePoint deadline) {
  steward.owe_pulse();
  steward.collect(inbox_->take(deadline));
  steward.tend();
}

std::optional<std::vector<Blob>> Agent::fetch(Steward& steward, const std::vector<Cutting>& cuttings) {
  PacketWriter frame = start_frame(pool_, FrameKind::want);
  for (const Cutting& cutting : cuttings) frame.put(cutting);
  steward.send(std::move(frame));
  std::optional<Packet> answer;
  while (!answer && !is_closing_) {
    stay_in_touch(steward, Clock::now() + fetching_period);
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

void Agent::obey(LocalPool& pool, Steward& steward, Packet frame) {
  if (is_closing_) return;
  if (is_retiring_) steward.retire();
  if (FrameHead::of(frame).kind != FrameKind::stock) return steward.obey(std::move(frame));
  steward.owe_pulse();
  PacketReader in(std::move(frame));
  in.get<FrameHead>();
  const Stock code = read_stock(in);
  std::vector<Parcel> parcels(in.count());
  for (Parcel& parcel : parcels) parcel = in.get<Parcel>();
  pool.stock(parcels.empty() ? code : outfitter_->obtain(parcels));
}

}  // namespace fanfold::detail
