#include "launch/remote/remote_processes.hpp"

#include <sys/wait.h>

#include <array>

#include "base/text.hpp"
#include "fanfold/error.hpp"
#include "os/network.hpp"

namespace fanfold::detail {
namespace {

/// How long a remote launcher that has ended a node daemon may take to exit, and so to tell why.
constexpr Duration time_to_explain = 3s;

}  // namespace

// A remote launcher takes up to three open files, and each rank's channel one.
RemoteProcesses::RemoteProcesses(const Plan& plan, Output& output)
    : plan_(plan),
      output_(output),
      remote_launchers_(remote_launchers_for(plan)),
      process_tree_(3 * remote_launchers_.size() + plan.size()) {}

void RemoteProcesses::begin_group() {
  group_ = std::make_unique<Group>(plan_, remote_launchers_, process_tree_, output_);
}

const std::string& RemoteProcesses::host_of(std::size_t node_daemon) const {
  return group_->daemon_set.node_daemons()[node_daemon]
      .hello->host;  // NOLINT(bugprone-unchecked-optional-access): it is ready
}

// What a host has used to reach this machine is known to work.
std::string RemoteProcesses::own_address() const {
  const std::vector<std::string> own = own_addresses();
  bool is_all_here = true;
  for (const DaemonSet::NodeDaemon& node_daemon : group_->daemon_set.node_daemons()) {
    const std::string used = node_daemon.hello ? node_daemon.hello->launcher_address : "";
    if (node_daemon.remote_launcher->remote_launcher->ranks.front() == plan_.members() || is_loopback(used))
      continue;
    if (std::ranges::find(own, used) != own.end()) return used;
    is_all_here = false;
  }
  return is_all_here || own.empty() ? "127.0.0.1" : own.front();
}

std::size_t RemoteProcesses::node_daemon_for(const Start& start) const {
  const auto& node_daemons = group_->daemon_set.node_daemons();
  const std::size_t own = group_->daemon_set.node_daemon_of(start.rank);
  if (!node_daemons[own].has_gone) return own;
  std::map<std::size_t, unsigned> loads;
  for (unsigned rank = 0; rank < plan_.members() && start.is_respawn; ++rank) {
    if (const std::size_t other = group_->daemon_set.node_daemon_of(rank); !node_daemons[other].has_gone)
      loads[other] = 0;
  }
  for (const auto& [id, process] : group_->running) {
    if (loads.contains(process.node_daemon)) ++loads[process.node_daemon];
  }
  if (loads.empty())
    throw Error(fmt::format("cannot start rank {}: the contact with {} is lost", start.rank, host_of(own)));
  return std::ranges::min_element(loads, {}, [](const auto& load) { return load.second; })->first;
}

void RemoteProcesses::start(const Start& start) {
  Group& group = *group_;
  if (group.processes_by_host.empty()) {
    for (unsigned rank = 0; rank < plan_.members(); ++rank)
      ++group.processes_by_host[host_of(group.daemon_set.node_daemon_of(rank))];
  }
  const std::size_t node_daemon = group.last_node_daemon_of[start.rank] = node_daemon_for(start);
  const auto neighbours = group.processes_by_host.find(host_of(node_daemon));
  Variables variables = plan_.own_variables(start);
  variables["FANFOLD_HOSTS"] = std::to_string(group.processes_by_host.size());
  // This process is not in the terminal's foreground, and so cannot read it.
  const bool gets_input = start.rank == 0 && ::isatty(STDIN_FILENO) == 0;
  if (gets_input) group.hungry = node_daemon;

  const Output::ProcessId id = output_.open_feed(plan_.tag(start.rank));
  group.daemon_set.tell(node_daemon, MessageType::start, id, gets_input,
                        neighbours == group.processes_by_host.end() ? plan_.size() : neighbours->second,
                        variables);
  group.running[id] = {start, node_daemon};
  ++group.starts[node_daemon];
  group.busy.insert(node_daemon);
}

void RemoteProcesses::stop_starting() {
  if (!group_) return;
  group_->is_ending = true;
  group_->daemon_set.hush();
}

void RemoteProcesses::watch(Poller& poller) {
  if (!group_) return;
  Group& group = *group_;
  std::erase_if(group.owed, [&](const auto& debt) {
    const auto& [stream, sum] = debt;
    if (!output_.has_room(stream.first, stream.second)) return false;
    group.daemon_set.tell(sum.first, MessageType::room, stream.first, stream.second, sum.second);
    return true;
  });
  if (!group.vacated.empty())
    group.daemon_set.tell_all(MessageType::vacated, std::exchange(group.vacated, {}));
  if (group.hungry) poller.watch(STDIN_FILENO);
  group.daemon_set.watch(poller);
}

std::vector<ProcessExit> RemoteProcesses::serve(const Poller& poller) {
  if (!group_) return {};
  if (poller.is_ready(STDIN_FILENO)) pass_input();
  group_->daemon_set.serve(poller, [this](auto&&... message) { on_word(message...); });
  if (!group_->is_ending) group_->daemon_set.check();
  conclude_orphans();
  return std::exchange(group_->endings, {});
}

void RemoteProcesses::pass_input() {
  std::array<char, LineMerger::piece_size> buffer;
  const ssize_t count = ::read(STDIN_FILENO, buffer.data(), buffer.size());
  if (count < 0 && errno == EAGAIN) return;
  const std::string_view content(buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  if (const auto node_daemon = std::exchange(group_->hungry, std::nullopt))
    group_->daemon_set.tell(*node_daemon, MessageType::input, content);
}

void RemoteProcesses::on_word(std::size_t node_daemon, MessageType word, PacketReader& fields) {
  if (word == MessageType::output) take_output(node_daemon, fields);
  if (word == MessageType::ended) take_end(fields);
  if (word == MessageType::leave_message) on_gone(node_daemon);
  if (word == MessageType::hungry) group_->hungry = node_daemon;
  if (word == MessageType::idle && fields.get<unsigned>() == group_->starts[node_daemon])
    group_->busy.erase(node_daemon);
  if (word == MessageType::started) {
    Process& process = group_->running.at(fields.get<Output::ProcessId>());
    process.pid = fields.get<pid_t>();
  }
}

void RemoteProcesses::take_output(std::size_t node_daemon, PacketReader& fields) {
  const auto id = fields.get<Output::ProcessId>();
  const auto is_errors = fields.get<bool>();
  const std::string content = fields.string();
  output_.feed(id, is_errors, content);
  auto& [creditor, bytes] = group_->owed[{id, is_errors}];
  creditor = node_daemon;
  bytes += static_cast<std::int64_t>(content.size());
}

void RemoteProcesses::take_end(PacketReader& fields) {
  const auto id = fields.get<Output::ProcessId>();
  const auto wait_status = fields.get<int>();
  const auto was_evicted = fields.get<bool>();
  group_->running.at(id).has_lost_peer = fields.get<bool>();
  if (!was_evicted) return conclude(id, wait_status, "");
  group_->running.at(id).status_on_eviction = wait_status;
  group_->orphans.emplace(id, Clock::now() + time_to_explain);
}

void RemoteProcesses::on_gone(std::size_t node_daemon) {
  group_->busy.erase(node_daemon);
  const bool fell_silent = group_->daemon_set.node_daemons()[node_daemon].fell_silent;
  for (const auto& [id, process] : group_->running) {
    if (process.node_daemon == node_daemon)
      group_->orphans.emplace(id, Clock::now() + (fell_silent ? 0s : time_to_explain));
  }
}

void RemoteProcesses::conclude(Output::ProcessId id, int wait_status, std::string fate) {
  const Process process = group_->running.extract(id).mapped();
  if (!process.start.is_respawn) group_->vacated.push_back(process.start.rank);
  group_->endings.push_back({process.start, host_of(process.node_daemon), process.pid, wait_status,
                             output_.take_last_errors(id), process.has_lost_peer, std::move(fate)});
}

// After MPI_Abort, mpirun ends every rank, and exits with the status of the one that called it.
void RemoteProcesses::conclude_orphans() {
  const std::size_t first = group_->endings.size();
  std::erase_if(group_->orphans, [this](const auto& orphan) {
    const auto& [id, due] = orphan;
    const Process& process = group_->running.at(id);
    const DaemonSet::NodeDaemon& node_daemon = group_->daemon_set.node_daemons()[process.node_daemon];
    const DaemonSet::RunningRemoteLauncher& remote_launcher = *node_daemon.remote_launcher;
    if (!remote_launcher.wait_status && Clock::now() < due && !group_->is_ending) return false;
    const int its_status = remote_launcher.wait_status.value_or(0);
    const int status = WIFEXITED(its_status) && its_status != 0 ? its_status : W_EXITCODE(error_status, 0);
    if (process.status_on_eviction == status) {
      conclude(id, status, "");
    } else if (node_daemon.fell_silent) {
      conclude(id, W_EXITCODE(error_status, 0),
               fmt::format("was lost: its host has been silent for {:g} s",
                           to_seconds(group_->daemon_set.liveness())));
    } else {
      conclude(id, status,
               fmt::format("was {}{}",
                           process.status_on_eviction ? "ended from outside" : "lost with its node daemon",
                           remote_launcher.wait_status ? ": " + remote_launcher.describe_end() : ""));
    }
    return true;
  });
  std::stable_partition(group_->endings.begin() + static_cast<std::ptrdiff_t>(first), group_->endings.end(),
                        [](const ProcessExit& process_exit) { return process_exit.fate.empty(); });
}

void RemoteProcesses::kill_leftovers_of(const ProcessExit& process_exit) {
  if (process_exit.pid != 0)
    group_->daemon_set.tell(group_->last_node_daemon_of[process_exit.start.rank], MessageType::kill_leftovers,
                            process_exit.pid);
}

// The remote launchers run on, since the node daemons must hear that their launcher lives.
void RemoteProcesses::set_suspended(bool is_suspended) {
  tell_all(MessageType::suspend, is_suspended);
  Poller unused(0s);
  if (group_) group_->daemon_set.watch(unused);
}

void RemoteProcesses::dismiss() {
  if (group_) group_->daemon_set.dismiss();
}

void RemoteProcesses::kill_all() {
  group_.reset();
  process_tree_.kill_all();
}

}  // namespace fanfold::detail
