#pragma once

#include "launch/output.hpp"
#include "launch/processes.hpp"
#include "os/process_tree.hpp"
#include "os/suspension.hpp"

namespace fanfold::detail {

/// A job's processes as children of this one.
class LocalProcesses final : public Processes {
 public:
  LocalProcesses(const Plan& plan, Output& output, std::optional<TerminalGroup> terminal_group);

  void begin_group() override;
  bool is_ready() const override { return true; }
  std::string own_address() const override { return "127.0.0.1"; }
  void start(const Start& start) override;
  void stop_starting() override { places_.clear(); }

  void watch(Poller& poller) override { poller.watch(process_tree_.exit_notices()); }
  std::vector<ProcessExit> serve(const Poller& poller) override;
  bool any_running() const override { return !running_.empty(); }
  bool any_left() const override { return process_tree_.any_left(); }

  void signal_all(int signal) override { process_tree_.signal_all(signal); }
  void relay(int signal) override { process_tree_.relay(signal); }
  void terminate_descendants() override { process_tree_.terminate_descendants(); }
  void kill_leftovers_of(const ProcessExit& process_exit) override {
    process_tree_.kill_leftovers_of(process_exit.pid, process_exit.start.rank == 0);
  }
  void set_suspended(bool is_suspended) override { suspension_.set_in_force(is_suspended); }
  void kill_all() override;

 private:
  struct Process {
    Start start;
    Output::ProcessId output;
    Fd place;
  };

  const Plan& plan_;
  Output& output_;
  ProcessTree process_tree_;
  Suspension suspension_;
  std::string host_;
  std::vector<Fd> places_;
  std::map<pid_t, Process> running_;
};

}  // namespace fanfold::detail
