#pragma once

#include <cstdint>

#include "base/clock.hpp"

// What a coordinator and its keeper say to each other, one struct to a datagram.
namespace fanfold::detail {

/// Set for an executed keeper, to its parent's process id. Its socket is descriptor 3.
inline constexpr const char* keeper_variable = "FANFOLD_KEEPER_OF";
inline constexpr int keeper_descriptor = 3;

struct KeeperRequest {
  enum class Kind : std::uint32_t {
    /// Comes with the runner's invitation and slate.
    start,
    kill,
    /// Give the runners a moment to exit by themselves, then end what is left.
    finish,
  };
  Kind kind = Kind::finish;
  std::uint32_t runner = 0;
  std::uint64_t slot = 0;
  Duration liveness{};
  /// Of the runner's `Lineage`.
  std::uint32_t family = 0;
};

struct KeeperNews {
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
