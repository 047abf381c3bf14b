#include "engine/choice.hpp"

#include <thread>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "engine/mpi/entrance.hpp"
#include "engine/redis/entrance.hpp"
#include "engine/redis/redis_peephole.hpp"
#include "engine/shm/entrance.hpp"
#include "engine/shm/shm_peephole.hpp"

namespace fanfold::detail {

std::string choose_engine(const std::optional<std::string>& given) {
  std::string engine = given ? *given : setting("FANFOLD_ENGINE").value_or("shm");
  if (RedisUrl::matches(engine)) RedisUrl::parse(engine);
  if (engine == "shm" || engine == "mpi" || RedisUrl::matches(engine)) return engine;
  // The rest of a URL may hold a password.
  const std::string name = engine.substr(0, engine.find(':'));
  if (name == "redis" || name == "rediss")
    throw InvalidInput(text("the engine {0} needs a URL: {0}://host", name));
  throw InvalidInput(
      text("the engine {} is not available: Fanfold has shm, mpi and redis://host", excerpt(name)));
}

Admission enter_job(const std::optional<std::string>& engine, const Place& place, Deadline& deadline,
                    const std::optional<Communicator>& comm) {
  const std::string chosen = choose_engine(engine);
  if (chosen == "mpi") return enter_mpi_job(place, comm, deadline);
  return chosen == "shm" ? enter_shm_job(place, deadline)
                         : enter_redis_job(RedisUrl::parse(chosen), place, deadline);
}

std::unique_ptr<Peephole> open_peephole(const std::optional<std::string>& engine, const std::string& job,
                                        const std::string& shelf, Deadline& deadline) {
  const std::string chosen = choose_engine(engine);
  if (chosen == "mpi")
    throw InvalidInput(
        "nothing outside a job on mpi can see into it; let a member watch, or use shm or Redis");
  while (true) {
    std::unique_ptr<Peephole> peephole =
        chosen == "shm" ? open_shm_peephole(job, shelf)
                        : open_redis_peephole(RedisUrl::parse(chosen), job, shelf, deadline);
    if (peephole || deadline.next_sleep() == Duration::zero()) return peephole;
    std::this_thread::sleep_for(50ms);
  }
}

}  // namespace fanfold::detail
