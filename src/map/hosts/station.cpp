#include "map/hosts/station.hpp"

namespace fanfold::detail {

Station::Station(std::shared_ptr<Wire> wire, Site site) : wire_(std::move(wire)), site_(std::move(site)) {
  wire_->start(*this);
  const std::lock_guard lock(mutex_);
  if (!has_met_coordinator_ && !parting_)
    parting_ = {Parting::Cause::lost, "rank 0 has ended without opening a pool"};
}

Station::~Station() {
  std::unique_lock lock(mutex_);
  is_retiring_ = true;
  auto agents = std::exchange(agents_, {});
  lock.unlock();
  agents.clear();
  wire_->leave();
}

std::optional<Station::Parting> Station::wait(FunctionRef<void(const Agent::Fault&)> on_fault) {
  std::vector<std::unique_ptr<Agent>> ended;
  std::unique_lock lock(mutex_);
  parted_.wait_for(lock, Deadline::check_period, [this] { return parting_.has_value(); });
  for (auto& [pool, agent] : agents_) {
    if (agent->has_ended()) ended.push_back(std::move(agent));
  }
  std::erase_if(agents_, [](const auto& entry) { return entry.second == nullptr; });
  if (is_retiring_ && agents_.empty() && !parting_) parting_ = {Parting::Cause::retired, {}};
  std::optional<Parting> parting = parting_;
  lock.unlock();
  for (const std::unique_ptr<Agent>& agent : ended) {
    if (agent->fault()) on_fault(*agent->fault());
  }
  return parting;
}

void Station::retire() {
  const std::lock_guard lock(mutex_);
  is_retiring_ = true;
  for (const auto& [pool, agent] : agents_) agent->retire();
}

void Station::on_joined(MemberId member, ByteView hello) {
  if (member != coordinating_member) return;
  has_met_coordinator_ = true;
  try {
    PoolHello::read(hello, "the coordinator");
  } catch (const Error& error) {
    on_lost(error.what());
  }
}

void Station::on_frame(MemberId /*from*/, Packet frame) {
  const FrameHead head = FrameHead::of(frame);
  const std::lock_guard lock(mutex_);
  if (const auto agent = agents_.find(head.pool); agent != agents_.end())
    return agent->second->take(std::move(frame));
  if (head.kind != FrameKind::open_pool || is_retiring_ || parting_) return;
  PacketReader in(std::move(frame));
  in.get<FrameHead>();
  const auto reply = [this](const Packet& answer) { send_unless_lost(*wire_, coordinating_member, answer); };
  agents_.emplace(head.pool, std::make_unique<Agent>(head.pool, PoolTerms::read(in), site_, reply));
}

void Station::on_departed(MemberId member, Presence how) {
  if (member == wire_->me()) return on_lost("the job has given this process up, after its silence");
  if (member != coordinating_member) return;
  if (how == Presence::left) return part({Parting::Cause::dismissed, {}});
  on_lost(how == Presence::died ? "the coordinator has died" : "the coordinator has fallen silent");
}

void Station::on_lost(const std::string& reason) { part({Parting::Cause::lost, reason}); }

void Station::part(Parting parting) {
  const std::lock_guard lock(mutex_);
  if (!parting_) parting_ = std::move(parting);
  parted_.notify_all();
}

}  // namespace fanfold::detail
