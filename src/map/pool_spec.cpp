#include "map/pool_spec.hpp"

#include <unistd.h>

#include <cstdlib>

#include "base/process.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "engine/choice.hpp"
#include "engine/mpi/entrance.hpp"
#include "map/hosts/ranks.hpp"
#include "map/lineage.hpp"

namespace fanfold::detail {
namespace {

unsigned checked_count(std::string_view name, std::int64_t count) {
  constexpr std::int64_t most = 1 << 16;
  if (count < 1 || count > most) throw InvalidInput(text("{} must be 1 to {}, not {}", name, most, count));
  return static_cast<unsigned>(count);
}

// OpenMP allows a list, whose first entry is the outer level's.
std::int64_t default_threads() {
  const long given = std::strtol(setting("OMP_NUM_THREADS").value_or("1").c_str(), nullptr, 10);
  return std::max(given, 1L);
}

// The variables of a task or a launched member describe the job that it serves.
bool serves_another_job() {
  return current_attempt() != nullptr || lineage_of(::getpid()) || setting("FANFOLD_LAUNCHED");
}

std::string default_engine() {
  if (const std::optional<std::string> engine = setting("FANFOLD_ENGINE")) return *engine;
  return mpi_launch().value_or(MpiLaunch{}).size > 1 && !is_fork_of_rank() ? "mpi" : "shm";
}

}  // namespace

PoolPlace find_pool_place(const std::optional<std::string>& engine, const std::optional<std::string>& job) {
  if (job && job->empty()) throw InvalidInput("the job's name is empty");
  const bool is_nested = serves_another_job();
  PoolPlace place{engine ? *engine : is_nested ? "shm" : default_engine()};
  if (place.is_mpi() || check_engine(place.engine) == "shm") return place;
  place.job = job.value_or(is_nested ? "" : setting("FANFOLD_JOB").value_or(""));
  if (place.job.empty()) {
    throw InvalidInput("a pool on Redis needs a name for workers to join by: give job, or set FANFOLD_JOB");
  }
  return place;
}

PoolSize check_pool(const PoolSpec& spec) {
  const PoolPlace place = find_pool_place(spec.engine, spec.job);
  const unsigned threads = checked_count("threads", spec.threads ? *spec.threads : default_threads());
  if (spec.workers == 0 && place.spans_hosts()) return {0, threads};
  return {checked_count("workers", spec.workers ? *spec.workers : std::max(1U, usable_cores() / threads)),
          threads};
}

}  // namespace fanfold::detail
