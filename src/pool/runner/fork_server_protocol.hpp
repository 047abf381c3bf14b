// The messages between a pool and its fork server. Each datagram holds one struct.
#pragma once

#include <cstdint>

#include "base/clock.hpp"

namespace fanfold::detail {

/// Set for an executed fork server, to its parent's process id. Its socket is descriptor 3.
inline constexpr const char* fork_server_variable = "FANFOLD_FORK_SERVER_OF";
inline constexpr int fork_server_descriptor = 3;

struct ForkServerRequest {
  enum class Kind : std::uint32_t {
    /// Comes with two descriptors: the socket for the runner's `Link`, and its control block.
    start,
    kill,
    /// Give the runners a moment to exit by themselves, then end what is left.
    finish,
  };
  Kind kind = Kind::finish;
  std::uint32_t runner = 0;
  std::uint64_t slot = 0;
  Duration liveness{};
  /// The family of the runner's `ProcessTag`.
  std::uint32_t family = 0;
};

struct ForkServerEvent {
  enum class Kind : std::uint32_t {
    ready,
    /// `code` is a status of `waitpid`.
    ended,
    /// `code` is an `errno`.
    not_started,
  };
  Kind kind = Kind::ready;
  std::uint32_t runner = 0;
  int code = 0;
};

}  // namespace fanfold::detail
