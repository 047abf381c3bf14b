#include "launch/local_processes.hpp"

#include "os/process.hpp"
#include "transport/rank_reservations.hpp"

namespace fanfold::detail {

// Each process has two pipes and a place.
LocalProcesses::LocalProcesses(const Plan& plan, Output& output, std::optional<TerminalGroup> terminal_group)
    : plan_(plan), output_(output), process_tree_(3 * plan.size(), terminal_group), host_(host_name()) {}

void LocalProcesses::begin_group() {
  for (unsigned rank = 0; rank < plan_.size(); ++rank) places_.push_back(reserve_rank(plan_.job(), rank));
}

void LocalProcesses::start(const Start& start) {
  const Output::Attachment streams = output_.attach(plan_.tag(start.rank));
  const bool is_first = start.rank == 0;
  const Variables environment =
      overlaid(inherited_variables(), overlaid(plan_.common_variables(), plan_.own_variables(start)));
  const pid_t pid = process_tree_.start(
      plan_.invocation(), environment,
      {is_first ? STDIN_FILENO : -1, streams.output.get(), streams.errors.get(), is_first});
  running_.emplace(pid, Process{start, streams.id, std::move(places_.at(start.rank))});
}

std::vector<ProcessExit> LocalProcesses::serve(const Poller& poller) {
  std::vector<ProcessExit> endings;
  if (!poller.is_ready(process_tree_.exit_notices())) return endings;
  for (const auto [pid, status] : process_tree_.reap()) {
    if (const auto ended = running_.extract(pid)) {
      const Process& process = ended.mapped();
      endings.push_back({process.start, host_, pid, status, output_.take_last_errors(process.output)});
    }
  }
  return endings;
}

void LocalProcesses::kill_all() {
  process_tree_.kill_all();
  running_.clear();
}

}  // namespace fanfold::detail
