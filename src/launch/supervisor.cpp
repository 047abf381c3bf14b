#include "launch/supervisor.hpp"

#include <algorithm>
#include <csignal>
#include <deque>

#include "base/process.hpp"
#include "base/socket.hpp"
#include "base/suspension.hpp"
#include "base/text.hpp"
#include "engine/redis/entrance.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {
namespace {

/// How long failures are gathered before one is named as the cause; longer while all of them blame a peer.
/// It also lets the news of a Ctrl-C catch up with a process that has died of it.
constexpr Duration time_to_gather = 100ms;
constexpr Duration time_to_find_cause = 2s;
/// From the signal that asks processes to end until SIGKILL.
constexpr Duration grace_after_failure = 2s;
constexpr Duration grace_after_interrupt = 10s;
/// For a child that outlives its parent only to finish the parent's output, as `tee` does.
constexpr Duration time_to_linger = 500ms;
/// `timeout` and wrappers that forward signals deliver one interrupt twice.
constexpr Duration echo_time = 50ms;
/// How long a lagging reader may hold up the exit after an interrupt.
constexpr Duration time_to_flush = 1s;
/// At whether the launcher has been stopped, of which its child is not told.
constexpr Duration time_between_looks = 100ms;

constexpr TimePoint never = TimePoint::max();

class Supervisor {
 public:
  Supervisor(const LaunchRequest& request, const Plan& plan, const Launcher& launcher)
      : plan_(plan),
        recovery_(request.recovery),
        launcher_(launcher),
        processes_(plan, request.tag, output_, launcher.terminal_group),
        attempts_(plan.size()) {}

  int run() {
    for (unsigned restarts = 0;; ++restarts) {
      try {
        run_group();
      } catch (const Error& error) {
        error_ = error.what();
      }
      end_group();
      if (!cause_ || must_end() || restarts == recovery_.restarts) break;
      report(*cause_, text("restarting the group ({} of {})", restarts + 1, recovery_.restarts));
      cause_.reset();
      for (unsigned& attempt : attempts_) ++attempt;
    }
    return finish();
  }

 private:
  bool must_end() const { return interrupt_ != 0 || is_abandoned_ || error_ || output_.fault(); }

  /// Returns when all processes have ended, or when the rest are to be stopped.
  void run_group() {
    processes_.hold_places();
    failures_.clear();
    to_start_.clear();
    for (unsigned rank = 0; rank < plan_.size(); ++rank) to_start_.push_back({rank, attempts_[rank]});
    while (!must_end() && (!cause_ || recovery_.keep_going)) {
      if (to_start_.empty() && !processes_.any_running() && failures_.empty()) return;
      if (now() >= verdict_due()) {
        judge_failures();
      } else if (!to_start_.empty() && !output_.is_swamped()) {
        processes_.start(to_start_.front());
        to_start_.pop_front();
        serve(now());
      } else {
        serve(verdict_due());
      }
    }
  }

  TimePoint verdict_due() const {
    if (failures_.empty()) return never;
    const bool may_yet_find_cause =
        !cause_ && processes_.any_running() &&
        std::all_of(failures_.begin(), failures_.end(), std::mem_fn(&Ending::blames_peer));
    return first_failure_at_ + (may_yet_find_cause ? time_to_find_cause : time_to_gather);
  }

  void judge_failures() {
    std::vector<Ending> failures = std::exchange(failures_, {});
    put_cause_first(failures);
    // To respawn some in a group that must stop for the others would only hide the cause.
    const bool can_go_on = recovery_.keep_going || failures.size() <= recovery_.respawns - respawns_;
    for (const Ending& failure : failures) {
      if (can_go_on && respawns_ < recovery_.respawns) {
        respawn(failure);
        continue;
      }
      if (recovery_.keep_going && (cause_ || processes_.any_running())) output_.say(failure.headline(plan_));
      if (!cause_) cause_ = failure;
    }
  }

  void respawn(const Ending& failure) {
    ++respawns_;
    report(failure, text("respawning it ({} of {})", respawns_, recovery_.respawns));
    processes_.kill_leftovers_of(failure);
    const unsigned rank = failure.start.rank;
    to_start_.push_back({.rank = rank, .attempt = ++attempts_[rank], .is_respawn = true});
  }

  /// Asks whatever still runs to end, and kills what does not in time.
  void end_group() {
    processes_.release_unused_places();
    const bool is_interrupted = interrupt_ != 0;
    if (is_interrupted) {
      // Whoever sees the signal's effect and then sends another must not be taken for an echo.
      serve_while([] { return true; }, interrupted_at_ + echo_time);
      if (!is_abandoned_) processes_.relay(interrupt_);
    } else if (processes_.any_running() && !is_abandoned_) {
      processes_.signal_all(SIGTERM);
    }
    const TimePoint deadline = now() + (is_interrupted ? grace_after_interrupt : grace_after_failure);
    const auto any_left = [this] { return processes_.any_left(); };
    serve_while([this] { return processes_.any_running(); }, deadline);
    serve_while(any_left, std::min(deadline, now() + time_to_linger));
    if (!is_abandoned_ && now() < deadline) processes_.terminate_descendants();
    serve_while(any_left, deadline);
    if (is_interrupted && !is_abandoned_ && processes_.any_left()) {
      output_.say(
          text("killing what still runs {} s after the interrupt", to_seconds(grace_after_interrupt)));
    }
    processes_.kill_all();
    if (RedisUrl::matches(plan_.engine())) bury_local_members(RedisUrl::parse(plan_.engine()), plan_.job());
  }

  int finish() {
    if (cause_) report(*cause_);
    if (error_) output_.say(*error_);
    flush();
    const std::optional<Output::Fault> fault = output_.fault();
    if (fault && fault->code != EPIPE) {
      output_.say(text("cannot write {}: {}", fault->stream, describe_errno(fault->code)));
      flush();
    }
    if (interrupt_ != 0) return signal_status(interrupt_);
    if (cause_) return cause_->status();
    if (fault && fault->code == EPIPE) return signal_status(SIGPIPE);
    return error_ || fault ? error_status : 0;
  }

  void flush() {
    serve_while([this] { return !output_.is_flushed() && interrupt_ == 0; }, never);
    const TimePoint deadline = now() + time_to_flush;
    while (!output_.is_flushed() && now() < deadline) serve(deadline);
  }

  void report(const Ending& failure, const std::string& remedy = "") {
    output_.say(failure.headline(plan_) + (remedy.empty() ? "" : "; " + remedy) + failure.quoted_errors());
  }

  void serve_while(const std::function<bool()>& condition, TimePoint deadline) {
    while (condition() && !is_abandoned_ && now() < deadline) serve(deadline);
  }

  /// Waits until something happens, and takes note of it.
  void serve(TimePoint deadline) {
    watched_ = {{launcher_.socket, POLLIN, 0}, {processes_.exit_notices(), POLLIN, 0}};
    const Duration wait = std::min({deadline - now(), output_.watch(watched_), time_between_looks});
    if (::poll(watched_.data(), watched_.size(), milliseconds_until(Clock::now() + wait)) < 0 &&
        errno != EINTR) {
      throw_errno("wait for processes");
    }
    output_.serve(std::span(watched_).subspan(2));
    pause_while_launcher_is_stopped();
    if (watched_[0].revents != 0) hear_launcher();
    if (watched_[1].revents == 0) return;
    for (Ending& ending : processes_.reap()) {
      if (ending.status() == 0) continue;
      if (failures_.empty()) first_failure_at_ = now();
      failures_.push_back(std::move(ending));
    }
  }

  void hear_launcher() {
    Interrupt heard;
    std::deque<Fd> no_files;
    const auto size = receive_datagram(launcher_.socket, std::as_writable_bytes(std::span(&heard, 1)),
                                       no_files, Waiting::no);
    if (!size) return;
    if (*size == 0) {
      is_abandoned_ = true;
      launcher_.socket = -1;  // or it would be ready for ever
    } else if (interrupt_ == 0) {
      interrupt_ = heard.signal;
      interrupted_at_ = now();
    } else if (heard.signal != SIGHUP) {  // which comes from both the shell and the terminal
      is_abandoned_ |= heard.is_from_terminal != 0 || now() >= interrupted_at_ + echo_time;
    }
  }

  void pause_while_launcher_is_stopped() {
    if (now() < next_look_) return;
    const TimePoint start = Clock::now();
    for (suspension_.follow(launcher_.pid); suspension_.is_in_force(); suspension_.follow(launcher_.pid)) {
      std::this_thread::sleep_for(time_between_looks);
    }
    paused_for_ += Clock::now() - start;
    next_look_ = now() + time_between_looks;
  }

  /// Stands still during Ctrl-Z, so that no grace runs out meanwhile.
  TimePoint now() const { return Clock::now() - paused_for_; }

  const Plan& plan_;
  Recovery recovery_;
  Launcher launcher_;
  Output output_;
  LocalProcesses processes_;
  std::vector<pollfd> watched_;

  /// By rank.
  std::vector<unsigned> attempts_;
  std::deque<Start> to_start_;
  unsigned respawns_ = 0;
  /// Those not yet judged.
  std::vector<Ending> failures_;
  TimePoint first_failure_at_;
  /// The failure that the present group ends with.
  std::optional<Ending> cause_;
  std::optional<std::string> error_;

  Suspension suspension_;
  TimePoint next_look_;
  Duration paused_for_{};

  int interrupt_ = 0;
  TimePoint interrupted_at_;
  /// The launcher has died or been interrupted twice, so no process is waited for any more.
  bool is_abandoned_ = false;
};

}  // namespace

int supervise(const LaunchRequest& request, const Plan& plan, const Launcher& launcher) {
  return Supervisor(request, plan, launcher).run();
}

}  // namespace fanfold::detail
