#include "transport/choice.hpp"

#include <thread>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "transport/mpi/join.hpp"
#include "transport/redis/join.hpp"
#include "transport/redis/redis_cell_observer.hpp"
#include "transport/shm/join.hpp"
#include "transport/shm/shm_cell_observer.hpp"

namespace fanfold::detail {

std::string choose_engine(const std::optional<std::string>& given) {
  std::string engine = given ? *given : setting("FANFOLD_ENGINE").value_or("shm");
  if (RedisUrl::matches(engine)) RedisUrl::parse(engine);
  if (engine == "shm" || engine == "mpi" || RedisUrl::matches(engine)) return engine;
  // The rest of a URL may hold a password.
  const std::string name = engine.substr(0, engine.find(':'));
  if (name == "redis" || name == "rediss")
    throw InvalidInput(fmt::format("the engine {0} needs a URL: {0}://host", name));
  throw InvalidInput(
      fmt::format("the engine {} is not available: Fanfold has shm, mpi and redis://host", excerpt(name)));
}

Admission enter_job(const std::optional<std::string>& engine, const JoinSpec& place, Deadline& deadline,
                    const std::optional<Communicator>& comm) {
  const std::string chosen = choose_engine(engine);
  if (chosen == "mpi") return enter_mpi_job(place, comm, deadline);
  return chosen == "shm" ? enter_shm_job(place, deadline)
                         : enter_redis_job(RedisUrl::parse(chosen), place, deadline);
}

std::unique_ptr<CellObserver> open_cell_observer(const std::optional<std::string>& engine,
                                                 const std::string& job, const std::string& cell_store,
                                                 Deadline& deadline) {
  const std::string chosen = choose_engine(engine);
  if (chosen == "mpi")
    throw InvalidInput(
        "nothing outside a job on mpi can see into it; let a member watch, or use shm or Redis");
  while (true) {
    std::unique_ptr<CellObserver> cell_observer =
        chosen == "shm" ? open_shm_cell_observer(job, cell_store)
                        : open_redis_cell_observer(RedisUrl::parse(chosen), job, cell_store, deadline);
    if (cell_observer || deadline.next_sleep() == Duration::zero()) return cell_observer;
    std::this_thread::sleep_for(50ms);
  }
}

}  // namespace fanfold::detail
