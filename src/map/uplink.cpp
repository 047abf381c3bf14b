#include "map/uplink.hpp"

#include <sched.h>

namespace fanfold::detail {
namespace {

// The courier sends what it finds twice in a row, so results wait 80 ms at most.
constexpr Duration courier_period = 40ms;
// About the time in which a caller answers a result with the next task. A sleep would cost more.
constexpr Duration spin_time = 60us;

}  // namespace

Uplink::Uplink(Fd invitation, Duration liveness)
    : engine_(std::move(invitation), liveness),
      courier_("ff-courier", courier_period, [this] { flush_if_old(); }) {}

std::optional<Message> Uplink::try_receive() {
  const std::lock_guard lock(mutex_);
  if (messages_.empty()) poll();
  if (messages_.empty()) return std::nullopt;
  Message message = std::move(messages_.front());
  messages_.pop_front();
  return message;
}

std::optional<Message> Uplink::receive() {
  {
    const std::lock_guard lock(mutex_);
    const TimePoint spin_end = Clock::now() + spin_time;
    for (poll(); messages_.empty() && connected_; poll()) {
      if (Clock::now() < spin_end) {
        ::sched_yield();
      } else {
        sleep();
      }
    }
  }
  return try_receive();
}

void Uplink::send(MessageTag tag, Packet packet) {
  const std::lock_guard lock(mutex_);
  deliver(tag, std::move(packet));
}

void Uplink::poll() {
  engine_.poll(events_);
  for (Event& event : events_) {
    if (auto* message = std::get_if<Message>(&event)) messages_.push_back(std::move(*message));
    if (std::holds_alternative<Departed>(event)) connected_ = false;
  }
  events_.clear();
}

void Uplink::sleep() {
  std::mutex unshared;
  std::unique_lock lock(unshared);
  engine_.wait(lock, TimePoint::max());
}

void Uplink::deliver(MessageTag tag, Packet packet) {
  engine_.send(ShmEngine::host, tag, std::move(packet));
  while (engine_.has_backlog(ShmEngine::host)) {
    sleep();
    poll();
  }
}

void Uplink::flush() {
  outbox_seen_ = false;
  if (!outbox_.empty()) deliver(protocol::report, outbox_.take());
}

void Uplink::flush_if_old() {
  const std::lock_guard lock(mutex_);
  if (!outbox_.empty() && std::exchange(outbox_seen_, true)) flush();
}

}  // namespace fanfold::detail
