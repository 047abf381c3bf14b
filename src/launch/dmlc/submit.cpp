#include "launch/dmlc/submit.hpp"

#include <sys/socket.h>

#include <filesystem>
#include <set>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "launch/dmlc/tracker.hpp"
#include "launch/launcher_service.hpp"
#include "launch/remote/remote_launcher.hpp"
#include "os/network.hpp"
#include "os/process.hpp"
#include "os/subprocess.hpp"
#include "transport/engine.hpp"

namespace fanfold::detail {
namespace {

/// dmlc-submit's own range, which a site's firewall may have opened.
constexpr unsigned first_dmlc_port = 9091;
constexpr unsigned last_dmlc_port = 9998;

Fd bind_first_free_port(const std::string& address) {
  for (unsigned port = first_dmlc_port; port <= last_dmlc_port; ++port) {
    if (Fd socket = bind_tcp(address, port)) return socket;
  }
  throw Error(fmt::format("no port from {} to {} is free at {}", first_dmlc_port, last_dmlc_port, address));
}

/// The address that `--host-ip` asks for, or nothing if the launcher is to choose one.
std::optional<std::string> address_for(const std::optional<std::string>& host_ip) {
  if (!host_ip || host_ip == "auto" || host_ip == "ip") return std::nullopt;
  const std::string name = host_ip == "dns" ? host_name() : *host_ip;
  std::optional<std::string> address = resolve_host(name);
  if (!address) throw InvalidInput(fmt::format("--host-ip: {} has no address", excerpt(name)));
  return address;
}

/// The tracker for rabit, or the scheduler's port for ps-lite, and the variables that lead to them.
class DmlcLauncherService final : public LauncherService {
 public:
  explicit DmlcLauncherService(const DmlcRequest& request)
      : workers_(request.launch.workers),
        servers_(request.launch.servers),
        chosen_address_(address_for(request.host_ip)),
        is_debugging_(request.is_debugging) {}

  void begin_group(const std::string& own_address, Output& output) override {
    tracker_.reset();
    address_ = chosen_address_.value_or(own_address);
    Fd socket = bind_first_free_port(address_);
    port_ = port_of(socket);
    const auto warn = [&output](std::string_view line) { output.say(fmt::format("tracker: {}", line)); };
    const auto debug = [this, warn](std::string_view line) {
      if (is_debugging_) warn(line);
    };
    debug(fmt::format("the {} is at {}, port {}", servers_ > 0 ? "scheduler" : "tracker", address_, port_));
    if (servers_ > 0) return reserve(std::move(socket));
    start_listening(socket);
    const auto print = [&output](std::string_view line) {
      output.log(line.substr(0, line.find_last_not_of('\n') + 1));
    };
    tracker_.emplace(std::move(socket), workers_, TrackerLog{print, warn, debug});
  }

  Variables variables(const Plan& plan, const Start& start) const override {
    const Via via = plan.request().via;
    const std::string prefix = servers_ > 0 ? "DMLC_PS_ROOT" : "DMLC_TRACKER";
    Variables own{{"DMLC_NUM_WORKER", std::to_string(workers_)},
                  {"DMLC_NUM_SERVER", std::to_string(servers_)},
                  {"DMLC_ROLE", std::string(plan.role(start.rank))},
                  {prefix + "_URI", address_},
                  {prefix + "_PORT", std::to_string(port_)},
                  {"DMLC_NUM_ATTEMPT", std::to_string(start.attempt)}};
    if (start.rank == plan.members()) return own;
    own["DMLC_TASK_ID"] = std::to_string(start.rank);
    own["DMLC_JOB_CLUSTER"] = dmlc_cluster_names.at(static_cast<std::size_t>(via));
    const Variables users = overlaid(inherited_variables(), plan.common_variables());
    if (value_in(users, "DMLC_INTERFACE") || value_in(users, "DMLC_NODE_HOST")) return own;
    // Left to itself, ps-lite takes the first interface that is not loopback.
    if (const Host* host = plan.host_of(start.rank); via == Via::ssh && host != nullptr) {
      // ps-lite needs a numeric address. A name that exists only in ssh's configuration has none.
      const std::optional<std::string> address = resolve_host(host->name.substr(host->name.find('@') + 1));
      if (address && is_loopback(*address) == is_loopback(address_)) own["DMLC_NODE_HOST"] = *address;
    } else if (servers_ > 0 && is_loopback(address_)) {
      own["DMLC_NODE_HOST"] = address_;
    }
    return own;
  }

  void watch(Poller& poller) override {
    if (tracker_) tracker_->watch(poller);
  }
  void serve(const Poller& poller) override {
    if (tracker_) tracker_->serve(poller);
  }
  void on_success(const Start& start) override {
    if (tracker_) tracker_->on_worker_ended(start.rank);
  }
  bool has_formed_group() const override {
    return servers_ > 0 || (tracker_ && tracker_->has_formed_group());
  }

 private:
  // The port stays bound, so that no other job takes it. The scheduler can still bind it, because both this
  // socket and ZeroMQ's have SO_REUSEADDR.
  void reserve(Fd socket) {
    const int yes = 1;
    ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    reservation_ = std::move(socket);
  }

  unsigned workers_;
  unsigned servers_;
  std::optional<std::string> chosen_address_;
  bool is_debugging_;
  std::string address_;
  unsigned port_ = 0;
  Fd reservation_;
  std::optional<Tracker> tracker_;
};

/// Follows dmlc-submit's rules: a program in the current folder needs no `./`, leading assignments go to
/// `env`, and a first word that is a whole command line goes to bash.
void complete_command(std::vector<std::string>& command) {
  const std::string first = command.front();
  if (first.find('/') == std::string::npos && find_program("./" + first)) {
    command.front() = "./" + first;
  } else if (find_program(first)) {
    return;
  } else if (first.find('=') < first.find_first_of(" /") && command.size() > 1) {
    command.insert(command.begin(), "env");
  } else if (first.find_first_of(" \t\n") != std::string::npos) {
    command.front() = "bash";
    command.insert(command.begin(), {"bash", "-c", command.size() > 1 ? first + R"( "$@")" : first});
  }
}

void copy_folder_to(const Host& host, const std::string& folder) {
  const std::optional<std::string> rsync = find_program("rsync");
  if (!rsync) throw InvalidInput("--sync-dst-dir needs rsync, which is not on PATH");
  std::string shell;
  for (const std::string& word : ssh_words(host)) shell += word + " ";
  const std::string name = host.name.find(':') == std::string::npos ? host.name : "[" + host.name + "]";
  const StartedChild child = start_program({*rsync,
                                            {"rsync", "-az", "--protect-args", "--rsh", shell, "--rsync-path",
                                             fmt::format("mkdir -p -- {} && rsync", in_single_quotes(folder)),
                                             "./", fmt::format("{}:{}/", name, folder)}},
                                           {.output = STDERR_FILENO, .group = ::getpgrp()});
  if (const int status = wait_for_child(child.pid); status != 0)
    throw Error(fmt::format("cannot copy this folder to {}: rsync {}", host.name, describe_exit(status)));
}

void copy_folder_to_hosts(const Plan& plan, const std::string& folder) {
  std::set<std::pair<std::string, std::optional<unsigned>>> done;
  for (unsigned rank = 0; const Host* host = plan.host_of(rank); ++rank) {
    if (done.emplace(host->name, host->ssh_port).second) copy_folder_to(*host, folder);
  }
}

}  // namespace

int run_dmlc_submit(DmlcRequest request) {
  LaunchRequest& launch = request.launch;
  complete_command(launch.command);
  // The processes may never call `join`, so an engine that cannot serve them is no reason to refuse.
  launch.engine =
      spelling_of(launch.via == Via::mpirun || launch.via == Via::srun ? Engine::mpi : Engine::shm);
  if (setting("FANFOLD_ENGINE") != spelling_of(Engine::mpi))
    launch.engine = setting("FANFOLD_ENGINE").value_or(*launch.engine);
  launch.has_scheduler = launch.servers > 0;
  launch.has_dmlc_host_file = launch.via == Via::ssh;
  if (launch.via != Via::mpirun && launch.via != Via::ssh) launch.host_file.reset();
  if (request.worker_nodes || request.server_nodes) {
    launch.nodes = std::min(launch.workers, request.worker_nodes.value_or(launch.workers)) +
                   std::min(launch.servers, request.server_nodes.value_or(launch.servers));
  }
  if (launch.via == Via::grid_engine) {
    const std::string program = std::filesystem::path(launch.command.front()).filename();
    if (!launch.title) launch.title = fmt::format("dmlc{}.{}", launch.workers, program);
    if (launch.log_folder.empty()) launch.log_folder = *launch.title + ".log";
    std::filesystem::create_directories(launch.log_folder);
  }
  launch.launcher_service = std::make_shared<DmlcLauncherService>(request);
  if (request.sync_folder && launch.via == Via::ssh) {
    // Both rsync and a node daemon start in the home folder.
    const std::string& given = *request.sync_folder;
    launch.directory = given.starts_with("~/") ? "." + given.substr(1) : given;
    copy_folder_to_hosts(Plan(launch), *launch.directory);
  }
  return run_launch(launch);
}

}  // namespace fanfold::detail
