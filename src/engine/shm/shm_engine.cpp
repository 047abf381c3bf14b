#include "engine/shm/shm_engine.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>

#include "base/settings.hpp"
#include "base/ticker.hpp"
#include "engine/shm/link.hpp"

namespace fanfold::detail {
namespace {

constexpr std::uint64_t alarm_key = std::uint64_t{1} << 32U;
constexpr std::uint64_t watched_key = alarm_key + 1;

}  // namespace

struct ShmEngine::Peer {
  explicit Peer(Link connection) : link(std::move(connection)) {}

  Link link;
  bool announced = false;
  std::uint32_t beats = 0;
  Duration silence{};
  std::optional<Departed::Cause> departure;
};

ShmEngine::ShmEngine(Duration liveness)
    : liveness_(liveness),
      epoll_(checked_fd(::epoll_create1(EPOLL_CLOEXEC), "make an epoll set")),
      alarm_(make_eventfd()) {
  listen(alarm_.get(), alarm_key);
}

ShmEngine::ShmEngine(Fd invitation, Duration liveness) : ShmEngine(liveness) {
  Link& link = peers_.emplace_back(std::make_unique<Peer>(Link::accept(host, std::move(invitation))))->link;
  listen(link.socket(), host);
  link.beat();
  heartbeat_ =
      std::make_unique<Ticker>("ff-heartbeat", liveness / beats_per_period, [&link] { link.beat(); });
}

ShmEngine::~ShmEngine() {
  heartbeat_.reset();
  for (const auto& peer : peers_) peer->link.leave();
}

ShmEngine::Invitation ShmEngine::invite() {
  auto [link, socket] = Link::offer(++last_member_);
  listen(link.socket(), last_member_);
  link.set_asleep(waiting_ && pollers_ == 0);
  peers_.push_back(std::make_unique<Peer>(std::move(link)));
  return {last_member_, std::move(socket)};
}

void ShmEngine::watch(int descriptor) { listen(descriptor, watched_key); }

void ShmEngine::unwatch(int descriptor) { ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr); }

void ShmEngine::listen(int descriptor, std::uint64_t key) {
  epoll_event interest{EPOLLIN, {.u64 = key}};
  if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &interest) != 0) throw_errno("watch a socket");
}

ShmEngine::Peer* ShmEngine::find(MemberId member) const {
  const auto found = std::lower_bound(peers_.begin(), peers_.end(), member,
                                      [](const auto& peer, MemberId id) { return peer->link.peer() < id; });
  return found != peers_.end() && (*found)->link.peer() == member ? found->get() : nullptr;
}

void ShmEngine::send(MemberId to, MessageTag tag, Packet packet) {
  Peer* peer = find(to);
  if (peer == nullptr) return;
  peer->link.send(tag, std::move(packet));
  // The peer may have made room before it could know that a sleeping thread must hear of it.
  if (waiting_ && peer->link.has_backlog()) wake();
}

bool ShmEngine::has_backlog(MemberId to) const {
  const Peer* peer = find(to);
  return peer != nullptr && peer->link.has_backlog();
}

void ShmEngine::poll(std::vector<Event>& events) {
  for (std::size_t position = 0; position < peers_.size();) {
    Peer& peer = *peers_[position];
    const MemberId member = peer.link.peer();
    const bool has_work = peer.link.has_work();
    if (!peer.announced && (member == host || peer.link.peer_beats() > 0)) {
      peer.announced = true;
      events.emplace_back(Joined{member});
    }
    if (const auto cause = peer.departure) {
      expel(member, events);
      events.emplace_back(Departed{member, *cause});
      continue;
    }
    if (has_work) peer.link.pump(events);
    ++position;
  }
}

void ShmEngine::expel(MemberId member, std::vector<Event>& events) {
  if (Peer* peer = find(member)) peer->link.pump(events);
  drop(member);
}

void ShmEngine::drop(MemberId member) {
  Peer* peer = find(member);
  if (peer == nullptr) return;
  if (member == host) heartbeat_.reset();
  peer->link.leave();
  unwatch(peer->link.socket());
  std::erase_if(peers_, [peer](const auto& other) { return other.get() == peer; });
}

void ShmEngine::wait(std::unique_lock<std::mutex>& lock, TimePoint deadline) {
  if (!heartbeat_) deadline = std::min(deadline, Clock::now() + liveness_ / beats_per_period);
  waiting_ = true;
  set_asleep(pollers_ == 0);
  const int limit = has_work() ? 0 : milliseconds_until(deadline);
  std::array<epoll_event, 64> ready;  // NOLINT(*-member-init): filled by the kernel
  lock.unlock();
  const int count = ::epoll_wait(epoll_.get(), ready.data(), ready.size(), limit);
  lock.lock();
  waiting_ = false;
  set_asleep(false);

  for (const epoll_event& event : std::span(ready.data(), static_cast<std::size_t>(std::max(count, 0)))) {
    const std::uint64_t key = event.data.u64;
    eventfd_t alarms = 0;
    if (key == alarm_key) ::eventfd_read(alarm_.get(), &alarms);
    Peer* peer = key < alarm_key ? find(static_cast<MemberId>(key)) : nullptr;
    if (peer != nullptr && !peer->link.drain_socket()) {
      peer->departure = peer->link.peer_left() ? Departed::Cause::left : Departed::Cause::died;
    }
  }
  count_silence();
}

void ShmEngine::wake() { ::eventfd_write(alarm_.get(), 1); }

void ShmEngine::set_polling(bool polling) {
  pollers_ = polling ? pollers_ + 1 : pollers_ - 1;
  set_asleep(waiting_ && pollers_ == 0);
}

void ShmEngine::set_asleep(bool asleep) {
  for (const auto& peer : peers_) peer->link.set_asleep(asleep);
}

bool ShmEngine::has_work() const {
  return std::any_of(peers_.begin(), peers_.end(),
                     [](const auto& peer) { return peer->departure || peer->link.has_work(); });
}

// A long gap between two counts means that this process did not run, and is not held against the others.
// Members never give up on their host: it may be suspended while they are not.
void ShmEngine::count_silence() {
  const TimePoint now = Clock::now();
  const Duration step = liveness_ / beats_per_period;
  if (now - last_count_ < step / 2) return;
  const Duration observed = std::min(now - std::exchange(last_count_, now), 2 * step);
  for (const auto& peer : peers_) {
    const std::uint32_t beats = peer->link.peer_beats();
    const bool has_beaten = std::exchange(peer->beats, beats) != beats || peer->link.peer() == host;
    peer->silence = has_beaten ? Duration{} : peer->silence + observed;
    if (peer->silence >= liveness_ && !peer->departure) {
      peer->departure = Departed::Cause::fell_silent;
    }
  }
}

}  // namespace fanfold::detail
