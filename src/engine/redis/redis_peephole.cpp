#include "engine/redis/redis_peephole.hpp"

#include <map>
#include <thread>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "engine/redis/entrance.hpp"
#include "engine/redis/redis_shelf.hpp"
#include "engine/redis/redis_wire.hpp"

namespace fanfold::detail {
namespace {

/// It reads the job's keys by their names, since they stay a moment longer than the job if it is being
/// watched.
class RedisPeephole final : public Peephole {
 public:
  RedisPeephole(std::unique_ptr<Session> session, const std::string& shelf)
      : session_(std::move(session)), shelf_(session_->sealer->hashed_name(shelf)) {}

  std::optional<Glimpse> look() override {
    const Reply state = session_->call(session_->script("peek", shelf_, heard_));
    if (state.is_nil()) return std::nullopt;
    for (std::size_t at = 0; at < state[0].size(); ++at, ++heard_) {
      const JobEvent event = JobEvent::read(*session_, state[0][at].text());
      if (event.kind == JobEvent::Kind::joined) members_.push_back(event.member);
      event.tell(onlooker_);
    }
    const bool has_died = std::chrono::milliseconds(state[1].integer()) > liveness_period();
    const std::int64_t number = state[2].integer();
    std::map<std::string, std::string_view> fields;
    for (std::size_t at = 0; at + 1 < state[3].size(); at += 2)
      fields.emplace(state[3][at].text(), state[3][at + 1].text());

    Glimpse glimpse;
    if (const auto kind = fields.find("answer:0"); kind != fields.end())
      glimpse.kind = session_->open(text("answer:{}:0", number), kind->second);
    const Muster& muster = onlooker_.muster;
    for (const MemberId member : members_) {
      if (!muster.knows(member)) continue;
      const Presence presence = muster.presence(member);
      Seat seat{muster.identity(member),
                has_died && presence == Presence::here ? Presence::fell_silent : presence,
                muster.is_newcomer(member) && !muster.is_admitted(member),
                fields.contains(text("sealed:{}", member))};
      if (fields.contains(text("version:{}", member))) {
        const std::string cell = text("cell:{}:{}", number, member);
        std::optional<Shelf::Entry> entry =
            entry_in(*session_, cell, session_->call(Command("HVALS", session_->key(cell))));
        if (!entry) return Glimpse{};  // it has been removed meanwhile
        seat.entry = std::move(entry->packet.body);
      }
      glimpse.seats.push_back(std::move(seat));
    }
    return glimpse;
  }

 private:
  std::unique_ptr<Session> session_;
  std::string shelf_;
  std::uint64_t heard_ = 0;
  Onlooker onlooker_;
  std::vector<MemberId> members_;
};

}  // namespace

std::unique_ptr<Peephole> open_redis_peephole(const RedisUrl& url, const std::string& job,
                                              const std::string& shelf, const Deadline& deadline) {
  auto session = std::make_unique<Session>(url, job, deadline.renewed(to_seconds(liveness_period())));
  const Reply state = session->call(session->script("look"));
  if (state.is_nil()) return nullptr;
  const JobKey key = JobKey::load();
  session->incarnation = state[0].text();
  session->sealer.emplace(key, job, session->incarnation);
  check_access(*session, key, state);
  // After a SCRIPT FLUSH, the next beat of a live job puts the marker back.
  for (const TimePoint end = Clock::now() + 2 * longest_beat_period; !session->find_marker();) {
    if (Clock::now() >= end) session->server.throw_restarted();
    std::this_thread::sleep_for(50ms);
  }
  return std::make_unique<RedisPeephole>(std::move(session), shelf);
}

}  // namespace fanfold::detail
