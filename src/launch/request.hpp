#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace fanfold::detail {

inline constexpr unsigned most_launched = 1U << 16U;

enum class Via : std::uint8_t { local, mpirun, srun, ssh };
inline constexpr std::array via_names = {"local", "mpirun", "srun", "ssh"};

/// What to do when a process fails.
struct Recovery {
  bool keep_going = false;
  /// In all, for the whole job.
  unsigned respawns = 0;
  unsigned restarts = 0;
};

/// `fanfold launch` as it was typed.
struct LaunchRequest {
  std::vector<std::string> command;
  unsigned workers = 0;
  unsigned servers = 0;
  Via via = Via::local;
  std::optional<std::string> host_file;
  std::optional<std::string> engine;
  std::optional<std::string> job;
  /// NAME=VALUE each. The last for a name wins.
  std::vector<std::string> assignments;
  Recovery recovery;
  bool tag = false;
  bool dry_run = false;
};

}  // namespace fanfold::detail
