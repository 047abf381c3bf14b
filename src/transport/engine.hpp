// The engines that users choose among, and how they spell them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace fanfold::detail {

enum class Engine : std::uint8_t { shm, mpi, redis };

struct EngineChoice {
  Engine kind = Engine::shm;
  /// Only for Redis.
  std::string url;

  /// As users give it, and as `FANFOLD_ENGINE` holds it.
  std::string spelling() const { return kind == Engine::redis ? url : kind == Engine::mpi ? "mpi" : "shm"; }
};

/// The engine that is given, else the one in `FANFOLD_ENGINE`, else the fallback. Throws `InvalidInput` for
/// an unknown engine or a malformed URL.
EngineChoice choose_engine(const std::optional<std::string>& given, Engine fallback = Engine::shm);

inline std::string spelling_of(Engine engine) { return EngineChoice{engine}.spelling(); }

}  // namespace fanfold::detail
