#include "map/process_crew.hpp"

#include <algorithm>

#include "base/process.hpp"
#include "base/text.hpp"
#include "map/keeper.hpp"
#include "map/protocol.hpp"
#include "value/encoding.hpp"

namespace fanfold::detail {
namespace {

constexpr unsigned most_keepers_lost = 5;
// Imports from a crowded network file system can take minutes.
constexpr Duration keeper_start_limit = 600s;
// Tearing down a runner with much memory takes a while.
constexpr Duration keeper_answer_limit = 10s;

}  // namespace

ProcessCrew::ProcessCrew(PoolSpec spec, PoolSize size, Duration liveness, ShmEngine& engine)
    : spec_(std::move(spec)),
      size_(std::move(size)),
      liveness_(liveness),
      engine_(engine),
      setup_(encode(spec_.setup)) {
  spec_.setup = {};
  last_holders_.resize(size_.workers, ~RunnerId{0});
  for (unsigned slot = size_.workers; slot-- > 0;) empty_slots_.push_back(slot);
  start_keeper();
}

void ProcessCrew::start_keeper() {
  keeper_ = std::make_unique<KeeperProcess>(spec_, size_.threads);
  keeper_ready_ = false;
  keeper_silence_ = {};
  engine_.watch(keeper_->socket());
}

void ProcessCrew::stock(const Stock& changes) {
  update_stock(stock_, changes);
  for (const auto& entry : members_) send_stock(entry.first, changes);
}

void ProcessCrew::send_stock(RunnerId id, const Stock& changes) {
  PacketWriter out;
  write_stock(out, changes);
  engine_.send(id, protocol::stock, out.finish());
}

unsigned ProcessCrew::slot_of(RunnerId id) const {
  if (const auto found = members_.find(id); found != members_.end()) return found->second.slot;
  return static_cast<unsigned>(std::ranges::find(last_holders_, id) - last_holders_.begin());
}

void ProcessCrew::mark_ready(RunnerId id) {
  if (const auto found = members_.find(id); found != members_.end()) found->second.ready = true;
  failed_starts_ = 0;
}

void ProcessCrew::kill(RunnerId id, bool fell_silent) {
  const auto found = members_.find(id);
  if (found == members_.end() || found->second.doomed) return;
  Member& member = found->second;
  member.doomed = true;
  member.fell_silent = fell_silent;
  member.kill_sent = keeper_->ask({KeeperRequest::Kind::kill, id});
  ++doomed_;
}

void ProcessCrew::tend(TimePoint now, std::vector<Event>& events, std::vector<Loss>& losses) {
  while (const auto news = keeper_->next_news()) {
    keeper_ready_ = true;
    keeper_silence_ = {};
    if (news->kind != KeeperNews::Kind::ready) losses.push_back(bury(*news, events));
  }
  if (keeper_->is_gone() || keeper_is_stuck(now)) return replace_keeper(events, losses);

  if (doomed_ > 0) {
    for (auto& [id, member] : members_) {
      if (member.doomed && !member.kill_sent)
        member.kill_sent = keeper_->ask({KeeperRequest::Kind::kill, id});
    }
  }
  while (keeper_ready_ && !empty_slots_.empty() && start_runner()) empty_slots_.pop_back();
}

bool ProcessCrew::keeper_is_stuck(TimePoint now) {
  const Duration observed = std::min<Duration>(now - std::exchange(last_tended_, now), 500ms);
  keeper_silence_ = !keeper_ready_ || doomed_ > 0 ? keeper_silence_ + observed : Duration{};
  return keeper_silence_ > std::max(liveness_, keeper_ready_ ? keeper_answer_limit : keeper_start_limit);
}

void ProcessCrew::replace_keeper(std::vector<Event>& events, std::vector<Loss>& losses) {
  engine_.unwatch(keeper_->socket());
  const std::string how = keeper_->kill();
  while (!members_.empty()) {
    kill_groups_of(members_.begin()->second.slate());
    losses.push_back(remove(members_.begin()->first, std::nullopt, events));
  }
  if (++keepers_lost_ == most_keepers_lost) {
    throw PoolBroken(
        text("the process that starts runners {}, {} times in a row; see standard error for a cause", how,
             most_keepers_lost));
  }
  start_keeper();
}

bool ProcessCrew::start_runner() {
  const Fd slate = memory_file(sizeof(Slate));
  Member member{Mapping::shared(slate.get(), sizeof(Slate)), empty_slots_.back()};
  const auto [id, invitation] = engine_.invite();
  if (!keeper_->ask({KeeperRequest::Kind::start, id, member.slot, liveness_},
                    std::array{invitation.get(), slate.get()})) {
    engine_.drop(id);
    return false;
  }
  engine_.send(id, protocol::setup, setup_for(member.slot));
  if (!stock_.empty()) send_stock(id, stock_);
  members_.emplace(id, std::move(member));
  return true;
}

// A slot is refilled only once its runner and that one's descendants are gone, so no two tasks share a
// device.
Packet ProcessCrew::setup_for(unsigned slot) const {
  const std::size_t each = size_.devices.size() / size_.workers;
  std::string devices;
  for (const std::string& device : std::span(size_.devices).subspan(slot * each, each))
    devices += (devices.empty() ? "" : ",") + device;
  PacketWriter out;
  out.put(spec_.is_away);
  out.put_text(devices);
  out.put_packet(setup_);
  return out.finish();
}

Crew::Loss ProcessCrew::bury(const KeeperNews& news, std::vector<Event>& events) {
  const Member& member = members_.at(news.runner);
  std::string how = describe_exit(news.code);
  if (news.kind == KeeperNews::Kind::not_started) how = "could not be forked: " + describe_errno(news.code);
  if (member.fell_silent)
    how = text("gave no sign of life for {} s (FANFOLD_LIVENESS)", to_seconds(liveness_));
  if (!member.ready && ++failed_starts_ >= size_.workers + 2 * JobQueue::most_crashes) {
    throw PoolBroken(text("runners keep dying before their first task; the last one {}", how));
  }
  return remove(news.runner, how, events);
}

Crew::Loss ProcessCrew::remove(RunnerId id, std::optional<std::string> how, std::vector<Event>& events) {
  engine_.expel(id, events);
  const auto entry = members_.extract(id);
  const Member& member = entry.mapped();
  if (member.doomed) --doomed_;
  last_holders_[member.slot] = id;
  empty_slots_.push_back(member.slot);
  return {id, member.slate().whereabouts(), std::move(how)};
}

void ProcessCrew::disband() {
  if (!keeper_) return;
  engine_.unwatch(keeper_->socket());
  for (const auto& [id, member] : members_) {
    if (member.slate().whereabouts().phase == Whereabouts::Phase::in_task) kill(id, false);
    engine_.drop(id);
  }
  if (!keeper_ready_ && !keeper_->is_gone()) keeper_->kill();
  keeper_.reset();
  members_.clear();
}

}  // namespace fanfold::detail
