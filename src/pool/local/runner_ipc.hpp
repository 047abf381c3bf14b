// The interface for messages between a pool and the runners on its host. The simulator has a fake of it.
#pragma once

#include <cstdint>
#include <mutex>
#include <variant>
#include <vector>

#include "base/clock.hpp"
#include "base/packet.hpp"
#include "transport/member_id.hpp"

namespace fanfold::detail {

using MessageTag = std::uint32_t;

struct Joined {
  MemberId member = 0;
};

struct IpcMessage {
  MemberId from = 0;
  MessageTag tag = 0;
  Packet packet;
};

/// The last event of a member. It comes after every message that the member had finished sending.
struct Departed {
  enum class Cause : std::uint8_t { left, died, fell_silent };
  MemberId member = 0;
  Cause cause = Cause::left;
};

using IpcEvent = std::variant<Joined, IpcMessage, Departed>;

/// Only `wait` blocks, so one thread can serve any number of members, and a stalled member holds up no other.
/// The caller guards every call except `wake` with one mutex. Destroying the object disconnects this process.
class RunnerIpc {
 public:
  virtual ~RunnerIpc() = default;

  /// Queues a message of any size. One sender's messages arrive in order, whole or not at all. A message
  /// to a departed member is dropped.
  virtual void send(MemberId to, MessageTag tag, Packet packet) = 0;
  /// Whether messages to this member still depend on later calls of `poll`: the sender's back-pressure.
  virtual bool has_backlog(MemberId to) const = 0;

  /// Moves queued bytes, and appends what has happened.
  virtual void poll(std::vector<IpcEvent>& events) = 0;
  /// Sleeps with the mutex released until `poll` may have work, `wake` is called or the deadline passes.
  /// Deaths and silence are noticed here. One thread waits at a time.
  virtual void wait(std::unique_lock<std::mutex>& lock, TimePoint deadline) = 0;
  /// Ends the current or the next `wait`. Safe from any thread.
  virtual void wake() = 0;
  /// While a thread polls in a loop, senders need not wake the thread that is in `wait`. After turning
  /// polling off, the caller must poll once more, or it could miss a message.
  virtual void set_polling(bool polling) = 0;

  /// Fences a member: appends the messages that it has finished sending, and drops all that follows.
  virtual void expel(MemberId member, std::vector<IpcEvent>& events) = 0;
};

}  // namespace fanfold::detail
