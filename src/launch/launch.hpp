#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace fanfold::detail {

class LauncherService;

inline constexpr unsigned max_launched = 1U << 16U;

enum class Via : std::uint8_t { local, mpirun, srun, ssh, grid_engine };
/// Those that `--via` offers.
inline constexpr std::array via_names = {"local", "mpirun", "srun", "ssh"};

/// What to do when a process fails.
struct Recovery {
  bool keep_going = false;
  /// In all, for the whole job.
  unsigned respawns = 0;
  unsigned restarts = 0;
  /// For each process: alone, or with the whole group once the launcher service has bound that.
  unsigned retries = 0;
};

/// `fanfold launch` as it was typed, or what `dmlc-submit` makes of its own flags.
struct LaunchRequest {
  std::vector<std::string> command;
  unsigned workers = 0;
  unsigned servers = 0;
  Via via = Via::local;
  std::optional<std::string> host_file;
  /// Of the host file, or empty.
  std::string encoding;
  std::optional<std::string> engine;
  std::optional<std::string> job;
  /// NAME=VALUE each. The last for a name wins.
  std::vector<std::string> assignments;
  Recovery recovery;
  bool tag = false;
  bool dry_run = false;

  std::shared_ptr<LauncherService> launcher_service;
  /// One more process, on this machine, with the last rank.
  bool has_scheduler = false;
  /// Whether a host's `:N` is its ssh port, and processes go round the hosts, servers first.
  bool has_dmlc_host_file = false;
  /// Where processes on other hosts start, if not in this process's directory.
  std::optional<std::string> directory;
  /// For srun and Grid Engine.
  std::optional<unsigned> nodes;
  std::optional<std::string> title;
  std::optional<std::string> queue;
  unsigned cores = 1;
  std::string log_folder;
  std::optional<std::string> log_file;
};

/// Does all of `fanfold launch`, and returns the exit status. The caller must have no other thread, and is
/// left with its interrupts blocked.
int run_launch(const LaunchRequest& request);

}  // namespace fanfold::detail
