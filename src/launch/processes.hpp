#pragma once

#include "launch/output.hpp"
#include "launch/process_exit.hpp"
#include "os/process_tree.hpp"

namespace fanfold::detail {

/// A job's processes and all their descendants, wherever they run. Only `kill_all` waits.
class Processes {
 public:
  virtual ~Processes() = default;

  /// A rank's place is held from now until its first process ends.
  virtual void begin_group() = 0;
  /// Whether processes can be started yet.
  virtual bool is_ready() const = 0;
  /// Once it is ready: where the processes can reach this machine.
  virtual std::string own_address() const = 0;
  virtual void start(const Start& start) = 0;
  /// No more of this group will be started, and `serve` no longer throws for what would keep them from it.
  virtual void stop_starting() = 0;

  virtual void watch(Poller& poller) = 0;
  /// The first of them is the one that ended first.
  virtual std::vector<ProcessExit> serve(const Poller& poller) = 0;
  virtual bool any_running() const = 0;
  /// Whether any process is left, be it only the child of an ended one.
  virtual bool any_left() const = 0;

  /// Sends a signal to the process group of each process, unless that group has had it.
  virtual void signal_all(int signal) = 0;
  /// Passes on a signal that the launcher got.
  virtual void relay(int signal) { signal_all(signal); }
  /// Sends SIGTERM to each descendant that has not had it.
  virtual void terminate_descendants() = 0;
  /// Kills what an ended process has left in its process group.
  virtual void kill_leftovers_of(const ProcessExit& process_exit) = 0;
  /// Stops or continues every descendant. While they are stopped, it is called again and again.
  virtual void set_suspended(bool is_suspended) = 0;

  /// Has other hosts kill what is left there, and send their last output.
  virtual void shut_down() {}
  virtual bool is_shutting_down() const { return false; }
  /// Returns once nothing is left on this machine.
  virtual void kill_all() = 0;
};

std::unique_ptr<Processes> local_processes(const Plan& plan, Output& output,
                                           std::optional<TerminalGroup> terminal_group);

}  // namespace fanfold::detail
