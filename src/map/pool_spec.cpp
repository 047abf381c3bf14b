#include "map/pool_spec.hpp"

#include <cstdlib>

#include "base/process.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "engine/choice.hpp"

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

}  // namespace

PoolSize check_pool(const PoolSpec& spec) {
  if (check_engine(spec.engine) != "shm")
    throw InvalidInput("in this version of Fanfold, a pool runs only on shm");
  if (spec.job && spec.job->empty()) throw InvalidInput("the job's name is empty");
  const unsigned threads = checked_count("threads", spec.threads ? *spec.threads : default_threads());
  return {checked_count("workers", spec.workers ? *spec.workers : std::max(1U, usable_cores() / threads)),
          threads};
}

}  // namespace fanfold::detail
