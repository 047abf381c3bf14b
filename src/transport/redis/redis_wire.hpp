#pragma once

#include <map>

#include "transport/net/wire.hpp"
#include "transport/redis/redis_eager_allgather.hpp"

namespace fanfold::detail {

class DeathWatch;

/// One of the events that all of a job's members see in the same order.
struct JobEvent {
  /// Throws `EngineLost` if it is not genuine.
  static JobEvent read(const Session& session, std::string_view stored);
  /// What a process stores in joining: the hello, and what lets its neighbours see it die.
  static std::string encrypted_hello(const Session& session, ByteView hello);

  void notify(Wire::Listener& listener) const;

  enum class Kind : char { joined = 'j', announced = 'a', departed = 'd' };
  Kind kind = Kind::joined;
  std::uint64_t number = 0;
  MemberId member = 0;
  std::string content;
  Presence how = Presence::here;
  /// Of one that joined, if this process can see it.
  std::optional<pid_t> process;
};

/// The wire through Redis. Each member has a stream, which its own thread reads with blocking commands, and
/// between two reads that thread renews the member's lease.
class RedisWire final : public Wire, public std::enable_shared_from_this<RedisWire> {
 public:
  /// `history` ends with this member's joining, or later. `to_leave` is an unused deadline.
  RedisWire(std::unique_ptr<Session> session, std::vector<JobEvent> history, const Deadline& to_leave);
  RedisWire(const RedisWire&) = delete;
  RedisWire& operator=(const RedisWire&) = delete;
  ~RedisWire() override;

  std::uint64_t incarnation() const override { return incarnation_; }
  MemberId me() const override { return session_->me; }
  void start(Listener& listener) override;
  void leave() override;
  void send(std::span<const MemberId> to, const Packet& frame) override;
  void await_delivery(Deadline& deadline) override { session_->writer.await_delivery(deadline); }
  void announce(ByteView news) override;
  std::unique_ptr<CellStore> open_cell_store(const std::string& name) override;
  std::unique_ptr<NativeCollectives> native_collectives_for(RemoteTeam& team) override {
    return allgather_.native_collectives_for(team);
  }

  Session& session() const { return *session_; }
  /// Set when any member removes that cell store.
  std::shared_ptr<std::atomic<bool>> removal_flag(std::int64_t cell_store);
  /// For a cell store, whose call another thread may cut short by leaving.
  Reply call(Command command);
  /// Finds out at once whether the others have given this member up.
  void heartbeat_now();
  /// Ends the job for all members, and throws `EngineLost`.
  [[noreturn]] void lose(const std::string& reason);

 private:
  struct Sender {
    std::uint64_t chunks = 0;
    /// What has come of a frame of several chunks.
    Bytes frame;
    bool is_gone = false;
    /// One more than the highest number that has come. It is above `chunks` while a chunk is missing.
    std::uint64_t chunks_seen = 0;
    /// For how long no chunk has come in its turn since one went missing.
    Duration gap_age{};
  };

  void listen();
  void stop_listening();
  Command heartbeat() const;
  bool on_heartbeat_reply(const Reply& reply);
  void take(std::string_view kind, std::string_view content);
  void take_event(const JobEvent& event);
  void take_chunk(std::string_view encrypted);
  void age_gaps();
  [[noreturn]] void throw_message_lost() const;
  void report_loss(const std::string& reason);
  void notify(FunctionRef<void(Listener&)> news);

  std::unique_ptr<Session> session_;
  RedisEagerAllgather allgather_{*session_};
  std::uint64_t incarnation_;
  std::vector<JobEvent> history_;
  Deadline timeout_to_leave_;
  std::atomic<bool> is_leaving_{false};
  std::atomic<bool> is_stopping_{false};
  Fd stop_;
  /// The job's count of beats, as this member last heard it.
  std::atomic<std::int64_t> heartbeats_seen_{0};

  std::mutex sending_;
  std::map<MemberId, std::uint64_t> chunks_sent_;
  std::uint64_t announcements_ = 0;

  std::mutex notifying_;
  Listener* listener_ = nullptr;
  std::optional<std::string> loss_;

  std::mutex flagging_;
  std::map<std::int64_t, std::weak_ptr<std::atomic<bool>>> removal_flags_;

  // Only the listening thread's, once it runs.
  std::uint64_t events_ = 0;
  std::map<MemberId, Sender> senders_;
  bool must_heartbeat_ = true;
  std::unique_ptr<DeathWatch> death_watch_;

  std::once_flag leaving_;
  std::thread thread_;
};

}  // namespace fanfold::detail
