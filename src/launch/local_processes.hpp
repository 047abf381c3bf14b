#pragma once

#include <map>
#include <set>

#include "launch/ending.hpp"
#include "launch/output.hpp"
#include "launch/plan.hpp"

namespace fanfold::detail {

/// The process group that the shell knows as this job, when standard input is its terminal. Only members of
/// that group can use the terminal, so rank 0 runs in it.
struct TerminalGroup {
  pid_t id = 0;
  /// A member that blocks every signal. One that is pending there was sent to the whole group.
  pid_t witness = 0;
};

/// A job's processes on this machine, and all their descendants. The calling process must block all signals,
/// and have no other children.
class LocalProcesses {
 public:
  LocalProcesses(const Plan& plan, bool tag, Output& output, std::optional<TerminalGroup> terminal_group);
  LocalProcesses(const LocalProcesses&) = delete;
  LocalProcesses& operator=(const LocalProcesses&) = delete;
  ~LocalProcesses();

  /// Begins a group. A rank's place is held until its first process ends.
  void hold_places();
  /// Gives up the places of ranks that have not been started.
  void release_unused_places() { places_.clear(); }
  void start(const Start& start);

  /// Readable when there is something to reap.
  int exit_notices() const { return child_signals_.get(); }
  /// The first of them is the one that ended first.
  std::vector<Ending> reap();
  bool any_running() const { return !running_.empty(); }
  /// Whether any process is left, be it only the child of an ended one.
  bool any_left() const { return any_left_; }

  /// Sends a signal to the process group of each process, unless that group has had it.
  void signal_all(int signal);
  /// Passes on a signal that the launcher got.
  void relay(int signal);
  /// Sends SIGTERM to each descendant that has not had it.
  void terminate_descendants();
  /// Kills what an ended process has left in its process group.
  void kill_leftovers_of(const Ending& ending) const;
  /// Returns once nothing is left.
  void kill_all();

 private:
  struct Process {
    Start start;
    Output::ProcessId output;
    Fd place;
  };

  pid_t shared_group_of(const Start& start) const;
  void signal_group_of(pid_t process, int signal);
  void signal_once(pid_t target, int signal);

  const Plan& plan_;
  bool tag_;
  Output& output_;
  std::optional<TerminalGroup> terminal_group_;
  std::string host_;
  rlimit inherited_file_limit_;
  Fd no_input_;
  Fd child_signals_;
  std::vector<Fd> places_;
  std::map<pid_t, Process> running_;
  bool any_left_ = false;
  /// Targets as `kill` takes them, each with a signal that it has had.
  std::set<std::pair<pid_t, int>> signalled_;
};

}  // namespace fanfold::detail
