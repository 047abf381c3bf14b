#include "transport/redis/redis_cell_observer.hpp"

#include <map>
#include <thread>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "transport/redis/join.hpp"
#include "transport/redis/redis_cell_store.hpp"
#include "transport/redis/redis_wire.hpp"

namespace fanfold::detail {
namespace {

/// It reads the job's keys by their names, since they stay a moment longer than the job if it is being
/// watched.
class RedisCellObserver final : public CellObserver {
 public:
  RedisCellObserver(std::unique_ptr<Session> session, const std::string& cell_store)
      : session_(std::move(session)), cell_store_(session_->frame_cipher->hashed_name(cell_store)) {}

  std::optional<CellSnapshot> look() override {
    const Reply state = session_->call(session_->script("peek", cell_store_, heard_));
    if (state.is_nil()) return std::nullopt;
    for (std::size_t at = 0; at < state[0].size(); ++at, ++heard_) {
      const JobEvent event = JobEvent::read(*session_, state[0][at].text());
      if (event.kind == JobEvent::Kind::joined) members_.push_back(event.member);
      event.tell(passive_listener_);
    }
    const bool has_died = std::chrono::milliseconds(state[1].integer()) > liveness_period();
    const std::int64_t number = state[2].integer();
    std::map<std::string, std::string_view> fields;
    for (std::size_t at = 0; at + 1 < state[3].size(); at += 2)
      fields.emplace(state[3][at].text(), state[3][at + 1].text());

    CellSnapshot cell_snapshot;
    if (const auto kind = fields.find("answer:0"); kind != fields.end())
      cell_snapshot.kind = session_->open(fmt::format("answer:{}:0", number), kind->second);
    const Rendezvous& rendezvous = passive_listener_.rendezvous;
    for (const MemberId member : members_) {
      if (!rendezvous.knows(member)) continue;
      const Presence presence = rendezvous.presence(member);
      MemberState member_state{rendezvous.identity(member),
                               has_died && presence == Presence::here ? Presence::fell_silent : presence,
                               rendezvous.is_newcomer(member) && !rendezvous.is_admitted(member),
                               fields.contains(fmt::format("sealed:{}", member))};
      if (fields.contains(fmt::format("version:{}", member))) {
        const std::string cell = fmt::format("cell:{}:{}", number, member);
        std::optional<CellStore::Entry> entry =
            entry_in(*session_, cell, session_->call(Command("HVALS", session_->key(cell))));
        if (!entry) return CellSnapshot{};  // it has been removed meanwhile
        member_state.entry = std::move(entry->packet.body);
      }
      cell_snapshot.member_states.push_back(std::move(member_state));
    }
    return cell_snapshot;
  }

 private:
  std::unique_ptr<Session> session_;
  std::string cell_store_;
  std::uint64_t heard_ = 0;
  PassiveListener passive_listener_;
  std::vector<MemberId> members_;
};

}  // namespace

std::unique_ptr<CellObserver> open_redis_cell_observer(const RedisUrl& url, const std::string& job,
                                                       const std::string& cell_store,
                                                       const Deadline& deadline) {
  auto session = std::make_unique<Session>(url, job, deadline.renewed(to_seconds(liveness_period())));
  const Reply state = session->call(session->script("look"));
  if (state.is_nil()) return nullptr;
  const JobKey key = JobKey::load();
  session->incarnation = state[0].text();
  session->frame_cipher.emplace(key, job, session->incarnation);
  check_access(*session, key, state);
  // After a SCRIPT FLUSH, the next beat of a live job puts the marker back.
  for (const TimePoint end = Clock::now() + 2 * longest_heartbeat_period; !session->find_marker();) {
    if (Clock::now() >= end) session->server.throw_restarted();
    std::this_thread::sleep_for(50ms);
  }
  return std::make_unique<RedisCellObserver>(std::move(session), cell_store);
}

}  // namespace fanfold::detail
