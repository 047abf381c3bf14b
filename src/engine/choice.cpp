#include "engine/choice.hpp"

#include "base/settings.hpp"
#include "base/text.hpp"
#include "engine/mpi/entrance.hpp"
#include "engine/redis/entrance.hpp"
#include "engine/shm/entrance.hpp"

namespace fanfold::detail {

std::string check_engine(const std::optional<std::string>& given) {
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
  const std::string chosen = check_engine(engine);
  if (chosen == "mpi") return enter_mpi_job(place, comm, deadline);
  return chosen == "shm" ? enter_shm_job(place, deadline)
                         : enter_redis_job(RedisUrl::parse(chosen), place, deadline);
}

}  // namespace fanfold::detail
