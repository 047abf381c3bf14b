#pragma once

#include <set>
#include <thread>

#include "os/event_count.hpp"
#include "transport/mesh.hpp"
#include "transport/mpi/transport.hpp"

namespace fanfold::detail {

/// A private copy of a communicator, and the thread that keeps it moving. Any number of clients share it,
/// each on a channel of its own, so that a new one needs no collective call of MPI, which a death would fail.
class MpiMultiplexer final : private MpiTransport::Receiver {
 public:
  /// Called one at a time, except for `quit`.
  class Client {
   public:
    virtual void on_arrival(MpiArrival& arrival) = 0;
    virtual void on_death(MemberId rank) = 0;
    /// The rank will attach no more clients.
    virtual void on_exit_notice(MemberId rank) = 0;
    virtual void on_failure(const std::string& reason) = 0;
    /// Whether no rank needs it any more.
    virtual bool is_finished() const = 0;
    /// MPI is about to be finalised.
    virtual void quit() = 0;

   protected:
    ~Client() = default;
  };

  /// How a rank's process ends.
  struct ExitNotice {
    int status = 0;
    /// For want of how many ranks its calls have failed.
    unsigned missed = 0;
    /// Whether it saw another rank go first. That tells less, since leave messages may cross.
    bool has_followed = false;
  };

  /// Collective, but does not wait. Throws `InvalidInput` for a communicator that cannot serve.
  MpiMultiplexer(const LoadedMpi& mpi, FanfoldMpiHandle comm, bool survives_deaths);
  MpiMultiplexer(const MpiMultiplexer&) = delete;
  MpiMultiplexer& operator=(const MpiMultiplexer&) = delete;
  ~MpiMultiplexer() { stop(); }

  MemberId rank() const { return static_cast<MemberId>(rank_); }
  unsigned size() const { return static_cast<unsigned>(size_); }
  bool survives_deaths() const { return survives_deaths_; }
  bool is_ready() const { return is_ready_; }
  bool is_closed() const { return is_closed_; }
  bool has_failed() const { return has_failed_; }
  /// Throws `EngineLost` after a failure.
  void check() const;

  /// Once it is ready. Gives the client's channel, and keeps the client until it is spent.
  std::uint32_t attach(std::shared_ptr<Client> client);
  MpiTransport& transport() { return *transport_; }
  /// Runs while no client is being called. Not for a client's own calls.
  void with_lock(FunctionRef<void()> change);

  /// Moves messages for a moment, and asks `ready` after each. If it gives up, the thread takes over.
  bool spin(FunctionRef<bool()> ready);
  /// Returns false at the deadline.
  bool await(FunctionRef<bool()> ready, Deadline& deadline);

  void record_missed(MemberId rank);
  void record_following() { has_followed_ = true; }
  /// Says that no client will be attached. The fabric closes once all are spent, here and on every rank.
  void end(int status);
  void quit_clients();
  /// The status of the failed rank that had least reason to follow another, if any is known.
  std::optional<int> cause_of_failure();
  void stop();

 private:
  enum class Signal : std::uint8_t { exit_notice, last_message };
  static constexpr std::uint32_t own_channel = 0;

  void on_arrival(MpiArrival& arrival) override;
  void on_death(MemberId rank) override;

  bool poll();
  bool finish_dup();
  void advance_shutdown();
  void send_to_all(Signal signal, ByteView content);
  void fail(const std::string& reason);
  bool is_busy() const { return is_ready_ && transport_->is_busy(); }
  void wake_thread();
  void run_progress_thread();

  const LoadedMpi& mpi_;
  bool survives_deaths_;
  int rank_ = 0;
  int size_ = 0;
  std::atomic<bool> is_ready_{false};
  std::atomic<bool> is_closed_{false};
  std::atomic<bool> has_failed_{false};
  std::atomic<bool> has_followed_{false};
  std::string failure_;

  std::mutex missed_mutex_;
  std::set<MemberId> missed_;

  /// Guards the rest, down to the bells.
  std::mutex polling_;
  FanfoldMpiHandle comm_ = 0;
  FanfoldMpiHandle dup_request_ = 0;
  std::optional<MpiTransport> transport_;
  std::map<std::uint32_t, std::shared_ptr<Client>> clients_;
  std::uint32_t last_channel_ = own_channel;
  /// For clients that this rank has yet to attach.
  std::vector<MpiArrival> early_;
  std::vector<MemberId> dead_;
  std::map<MemberId, ExitNotice> exit_notices_;
  std::optional<ExitNotice> own_notice_;
  bool has_sent_notice_ = false;
  bool has_sent_last_ = false;
  /// Ranks that will send nothing more, this one among them.
  std::vector<bool> is_finished_;
  unsigned finished_count_ = 0;
  bool must_advance_shutdown_ = false;

  /// Rung after anything has moved.
  EventCount progress_{};
  /// Ends the thread's nap.
  EventCount wake_up_{};
  std::atomic<bool> is_needed_{true};
  std::atomic<bool> is_woken_{false};
  std::atomic<bool> has_caller_polled_{false};
  std::atomic<bool> is_stopping_{false};
  std::thread thread_;
};

/// The same each time.
std::shared_ptr<MpiMultiplexer> world_multiplexer();

/// A new one, which the caller must `end`.
std::shared_ptr<MpiMultiplexer> multiplexer_over(FanfoldMpiHandle comm);

}  // namespace fanfold::detail
