#pragma once

#include <deque>
#include <list>

#include "launch/offspring.hpp"
#include "launch/output.hpp"
#include "launch/remote/carrier.hpp"
#include "launch/remote/channel.hpp"

namespace fanfold::detail {

/// The carriers of one group, and the channels to their shepherds, from the first start to the last exit.
class Convoy {
 public:
  struct RunningCarrier {
    const Carrier* carrier = nullptr;
    pid_t pid = 0;
    Tap printed;
    Output::ProcessId output = 0;
    std::optional<int> wait_status;
    std::string last_errors;

    /// Such as "srun exited with status 1".
    std::string describe_end() const;
  };

  struct Shepherd {
    RunningCarrier* carrier = nullptr;
    std::optional<Channel> channel;
    std::optional<ShepherdHello> hello;
    bool is_ready = false;
    bool has_gone = false;
    bool fell_silent = false;
  };

  /// What the shepherds say of their processes.
  class Listener {
   public:
    virtual void on_word(std::size_t shepherd, Word word, PacketReader& fields) = 0;
    virtual void on_gone(std::size_t shepherd) = 0;

   protected:
    ~Listener() = default;
  };

  Convoy(const Plan& plan, const std::vector<Carrier>& carriers, Offspring& offspring, Output& output);

  void watch(Poller& poller);
  void serve(const Poller& poller, Listener& listener);
  /// Throws what keeps the job from starting, if anything does.
  void check();
  bool is_ready() const { return ready_ == shepherds_.size(); }

  const std::deque<Shepherd>& shepherds() const { return shepherds_; }
  std::size_t shepherd_of(unsigned rank) const { return shepherd_by_rank_[rank]; }
  Duration liveness() const { return terms_.liveness; }

  template <class... Fields>
  void tell(std::size_t shepherd, Word word, const Fields&... fields) {
    if (std::optional<Channel>& channel = shepherds_[shepherd].channel) channel->send(word, fields...);
  }
  template <class... Fields>
  void tell_all(Word word, const Fields&... fields) {
    for (std::size_t shepherd = 0; shepherd < shepherds_.size(); ++shepherd) tell(shepherd, word, fields...);
  }

  /// What carriers print from now on is their complaint about an end that the launcher has chosen.
  void hush() { is_hushed_ = true; }
  void dismiss();
  bool is_dismissing() const;

 private:
  void start_carrier(const Carrier& carrier);
  void admit_callers(const Poller& poller);
  void take_hello(Shepherd& shepherd, ShepherdHello hello);
  std::optional<ShepherdHello> read_hello(PacketReader& message);
  void hear(std::size_t position, const Poller& poller, Listener& listener);
  void serve_carriers(const Poller& poller);
  void pass_on(const RunningCarrier& running, std::string_view printed);
  bool has_channels() const;
  [[noreturn]] void throw_missing(const RunningCarrier& running, const std::string& what_happened) const;

  const Plan& plan_;
  Offspring& offspring_;
  Output& output_;
  ShepherdTerms terms_;
  std::deque<RunningCarrier> carriers_;
  std::deque<Shepherd> shepherds_;
  std::vector<std::size_t> shepherd_by_rank_;
  std::size_t ready_ = 0;
  Stopwatch since_progress_;
  std::optional<std::string> refusal_;

  Fd listener_;
  std::string key_;
  /// Those that have not said who they are, the oldest first.
  std::list<Channel> callers_;

  bool is_hushed_ = false;
  /// When carriers that are still there get SIGTERM, after the dismissal.
  std::optional<TimePoint> carriers_due_;
};

}  // namespace fanfold::detail
