#include "launch/remote/daemon_set.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "base/hash.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "fanfold/error.hpp"
#include "launch/process_exit.hpp"
#include "os/network.hpp"
#include "os/process.hpp"
#include "transport/redis/job_key.hpp"
#include "transport/redis/url.hpp"

namespace fanfold::detail {
namespace {

/// Beyond one for each rank.
constexpr std::size_t max_strangers = 64;
constexpr Duration least_time_to_start = 10s;
/// For a remote launcher to end by itself, and then again after SIGTERM.
constexpr Duration time_to_wind_up = 2s;

NodeDaemonConfig::Leaving leaving_under(const RemoteLauncher& remote_launcher, const Plan& plan) {
  using Leaving = NodeDaemonConfig::Leaving;
  const Recovery& recovery = plan.request().recovery;
  if (remote_launcher.rank_variable.empty() || plan.engine().kind != Engine::mpi || recovery.retries > 0)
    return Leaving::never;
  if (!recovery.keep_going) return Leaving::after_success;
  return remote_launcher.must_see_kills ? Leaving::dying_as_its_process : Leaving::after_any_end;
}

NodeDaemonConfig terms_for(const Plan& plan) {
  // srun brings the environment itself, and a site's prologue may have changed it on purpose.
  Variables variables = plan.request().via == Via::srun ? Variables() : portable_variables();
  if (plan.engine().kind == Engine::redis) variables["FANFOLD_KEY"] = JobKey::load().secret;
  return {plan.request().command, plan.request().directory.value_or(std::filesystem::current_path()),
          overlaid(std::move(variables), plan.common_variables()), liveness_period()};
}

}  // namespace

std::string DaemonSet::RunningRemoteLauncher::describe_end() const {
  return fmt::format("{} {}", remote_launcher->name, describe_exit(wait_status.value_or(0)));
}

DaemonSet::DaemonSet(const Plan& plan, const std::vector<RemoteLauncher>& remote_launchers,
                     ProcessTree& process_tree, Output& output)
    : plan_(plan),
      process_tree_(process_tree),
      output_(output),
      terms_(terms_for(plan)),
      node_daemon_by_rank_(plan.size()) {
  for (const RemoteLauncher& remote_launcher : remote_launchers) start_remote_launcher(remote_launcher);
}

void DaemonSet::start_remote_launcher(const RemoteLauncher& remote_launcher) {
  RunningRemoteLauncher& running = remote_launchers_.emplace_back(RunningRemoteLauncher{&remote_launcher});
  running.output = output_.open_feed("");
  const Fd printed = running.printed.open();
  Variables environment = inherited_variables();
  if (remote_launcher.rank_variable.empty()) {
    std::pair<Fd, Fd> down = make_pipe();
    std::pair<Fd, Fd> up = make_pipe();
    running.pid = process_tree_.start(remote_launcher.invocation, environment,
                                      {down.first.get(), up.second.get(), printed.get()});
    for (const unsigned rank : remote_launcher.ranks) node_daemon_by_rank_[rank] = node_daemons_.size();
    node_daemons_.push_back({&running, Channel({std::move(up.first), std::move(down.second)})});
    return;
  }
  listener_ = listen_everywhere();
  key_ = fmt::format("{:016x}{:016x}{:016x}", random_bits(), random_bits(), random_bits());
  environment[ConnectInfo::variable] =
      ConnectInfo{key_, port_of(listener_), remote_launcher.rank_variable, host_name(), own_addresses()}
          .encode();
  if (!remote_launcher.connect_info_file.empty()) {
    const std::string action = fmt::format("write {}", remote_launcher.connect_info_file);
    ::unlink(remote_launcher.connect_info_file.c_str());
    const Fd file = checked_fd(
        ::open(remote_launcher.connect_info_file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
        action);
    write_all(file.get(), bytes_of(environment.extract(ConnectInfo::variable).mapped()), action);
  }
  running.pid =
      process_tree_.start(remote_launcher.invocation, environment, {-1, printed.get(), printed.get()});
  for (const unsigned rank : remote_launcher.ranks) {
    node_daemon_by_rank_[rank] = node_daemons_.size();
    node_daemons_.push_back({&running});
  }
}

void DaemonSet::watch(Poller& poller) {
  poller.watch(process_tree_.exit_notices());
  poller.watch(listener_.get());
  for (const RunningRemoteLauncher& running : remote_launchers_) {
    if (is_hushed_ || output_.has_room(running.output, true)) running.printed.watch(poller);
  }
  for (Channel& caller : callers_) caller.watch(poller, liveness());
  for (NodeDaemon& node_daemon : node_daemons_) {
    if (node_daemon.channel) node_daemon.channel->watch(poller, liveness());
  }
}

void DaemonSet::serve(const Poller& poller, OnMessage on_message) {
  admit_callers(poller);
  for (std::size_t position = 0; position < node_daemons_.size(); ++position)
    hear(position, poller, on_message);
  serve_remote_launchers(poller);
  if (remote_launchers_due_ && Clock::now() >= *remote_launchers_due_) process_tree_.signal_all(SIGTERM);
}

std::optional<NodeDaemonHello> DaemonSet::read_hello(PacketReader& message) {
  if (message.get<std::uint32_t>() == node_daemon_protocol) return NodeDaemonHello::read(message);
  refusal_ = "a host has another version of Fanfold than this one";
  return std::nullopt;
}

void DaemonSet::admit_callers(const Poller& poller) {
  std::erase_if(callers_, [&](Channel& caller) {
    caller.serve(poller);
    std::optional<PacketReader> message = caller.next();
    if (!message) return caller.is_closed();
    const std::optional<NodeDaemonHello> hello =
        message->get<MessageType>() == MessageType::hello ? read_hello(*message) : std::nullopt;
    if (!hello) return true;
    const bool is_expected = hello->rank >= 0 && hello->rank < plan_.members();
    NodeDaemon* node_daemon = is_expected ? &node_daemons_[node_daemon_by_rank_[hello->rank]] : nullptr;
    if (node_daemon == nullptr || node_daemon->hello) {
      refusal_ = fmt::format("{} has started a process on {} with no rank of its own",
                             remote_launchers_.front().remote_launcher->name, hello->host);
    } else {
      node_daemon->channel = std::move(caller);
      take_hello(*node_daemon, *hello);
    }
    return true;
  });
  for (std::size_t taken = 0; poller.is_ready(listener_.get()) && taken < max_strangers; ++taken) {
    std::optional<Caller> caller = accept_caller(listener_);
    if (!caller) break;
    BufferedStream buffered_stream(std::move(caller->socket));
    buffered_stream.secure(BufferedStream::Side::listener, key_);
    callers_.emplace_back(std::move(buffered_stream));
    if (callers_.size() > plan_.members() + max_strangers) callers_.pop_front();
  }
}

void DaemonSet::take_hello(NodeDaemon& node_daemon, NodeDaemonHello hello) {
  node_daemon.hello = std::move(hello);
  since_progress_.reset();
  NodeDaemonConfig terms = terms_;
  terms.leaving = leaving_under(*node_daemon.remote_launcher->remote_launcher, plan_);
  const bool is_scheduler = node_daemon.remote_launcher->remote_launcher->ranks.front() == plan_.members();
  if (is_scheduler) terms.directory = std::filesystem::current_path();
  if (node_daemon.channel) node_daemon.channel->send(MessageType::terms, terms);
}

void DaemonSet::hear(std::size_t position, const Poller& poller, OnMessage on_message) {
  NodeDaemon& node_daemon = node_daemons_[position];
  if (!node_daemon.channel) return;
  Channel& channel = *node_daemon.channel;
  channel.serve(poller);
  while (std::optional<PacketReader> message = channel.next()) {
    const auto word = message->get<MessageType>();
    if (word == MessageType::hello) {
      if (std::optional<NodeDaemonHello> hello = read_hello(*message))
        take_hello(node_daemon, std::move(*hello));
    } else if (word == MessageType::ready) {
      node_daemon.is_ready = true;
      if (++ready_ == node_daemons_.size()) listener_.reset(), callers_.clear();
    } else if (word == MessageType::unfit && node_daemon.hello) {
      refusal_ = fmt::format("on {}: {}", node_daemon.hello->host, message->string());
    } else if (word == MessageType::leave_message) {
      channel.close();
    } else {
      on_message(position, word, *message);
    }
  }
  node_daemon.fell_silent = node_daemon.hello && channel.silence() > liveness();
  if (!channel.is_closed() && !node_daemon.fell_silent) return;
  node_daemon.channel.reset();
  node_daemon.has_gone = true;
  PacketReader no_fields(Packet{});
  on_message(position, MessageType::leave_message, no_fields);
}

// Open MPI's messages may hold NUL bytes.
void DaemonSet::pass_on(const RunningRemoteLauncher& running, std::string_view printed) {
  std::string shown(printed);
  std::erase(shown, '\0');
  if (!is_hushed_ && !shown.empty()) output_.feed(running.output, true, shown);
}

void DaemonSet::serve_remote_launchers(const Poller& poller) {
  for (RunningRemoteLauncher& running : remote_launchers_)
    running.printed.serve(poller, [&](std::string_view printed) { pass_on(running, printed); });
  if (!poller.is_ready(process_tree_.exit_notices())) return;
  for (const ProcessTree::Exit exit : process_tree_.reap()) {
    const auto running = std::ranges::find(remote_launchers_, exit.pid, &RunningRemoteLauncher::pid);
    if (running == remote_launchers_.end()) continue;
    running->printed.drain([&](std::string_view printed) { pass_on(*running, printed); });
    running->wait_status = exit.wait_status;
    running->last_errors = output_.take_last_errors(running->output);
  }
}

void DaemonSet::check() {
  if (refusal_) throw InvalidInput(*refusal_);
  if (is_ready()) return;
  const Duration timeout = std::max(liveness(), least_time_to_start);
  const bool is_late = since_progress_.read() > timeout;
  const auto has_called = [](const NodeDaemon& each) {
    return each.hello && each.remote_launcher->remote_launcher->may_queue &&
           each.remote_launcher->remote_launcher->connect_info_file.empty();
  };
  const bool has_left_queue = is_late && std::ranges::any_of(node_daemons_, has_called);
  for (const NodeDaemon& node_daemon : node_daemons_) {
    if (node_daemon.is_ready && !node_daemon.has_gone) continue;
    const RunningRemoteLauncher& running = *node_daemon.remote_launcher;
    if (running.wait_status) throw_missing(running, running.describe_end());
    if (is_late && (has_left_queue || !running.remote_launcher->may_queue))
      throw_missing(running, fmt::format("{} has been silent for {:g} s", running.remote_launcher->name,
                                         to_seconds(timeout)));
  }
}

void DaemonSet::throw_missing(const RunningRemoteLauncher& running, const std::string& what_happened) const {
  std::vector<std::string> missing;
  for (const unsigned rank : running.remote_launcher->ranks) {
    const Host* host = plan_.host_of(rank);
    std::string name = host != nullptr ? host->name : fmt::format("rank {}", rank);
    if (!node_daemons_[node_daemon_by_rank_[rank]].hello && (missing.empty() || missing.back() != name))
      missing.push_back(std::move(name));
  }
  const bool lacks_program = running.wait_status == W_EXITCODE(127, 0);
  throw Error(
      fmt::format("cannot start the job: {}{}{}{}", what_happened,
                  missing.empty() ? "" : ", with no word from " + listed(missing),
                  lacks_program ? ". Each host needs fanfold, at the same path as here or on its PATH" : "",
                  quote_errors(running.last_errors)));
}

void DaemonSet::dismiss() {
  for (const RunningRemoteLauncher& running : remote_launchers_)
    ::unlink(running.remote_launcher->connect_info_file.c_str());
  listener_.reset();
  callers_.clear();
  tell_all(MessageType::dismiss);
  const bool is_whole = is_ready() && std::ranges::none_of(node_daemons_, &NodeDaemon::fell_silent);
  remote_launchers_due_ = Clock::now() + (is_whole ? time_to_wind_up : time_to_wind_up / 10);
}

bool DaemonSet::is_dismissing() const {
  const auto is_connected = [](const NodeDaemon& each) { return each.channel && each.hello; };
  const auto is_running = [](const RunningRemoteLauncher& running) { return !running.wait_status; };
  return remote_launchers_due_ && Clock::now() < *remote_launchers_due_ + time_to_wind_up &&
         (std::ranges::any_of(node_daemons_, is_connected) ||
          std::ranges::any_of(remote_launchers_, is_running));
}

}  // namespace fanfold::detail
