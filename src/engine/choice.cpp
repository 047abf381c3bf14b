#include "engine/choice.hpp"

#include "base/settings.hpp"
#include "base/text.hpp"
#include "engine/shm/entrance.hpp"

namespace fanfold::detail {

std::string check_engine(const std::optional<std::string>& given) {
  std::string engine = given ? *given : setting("FANFOLD_ENGINE").value_or("shm");
  if (engine == "shm") return engine;
  // The rest of a URL may hold a password.
  const std::string name = engine.substr(0, engine.find(':'));
  throw InvalidInput(
      text("the engine {} is not available: this version of Fanfold has only shm", excerpt(name)));
}

Admission enter_job(const std::optional<std::string>& engine, const Place& place, Deadline& deadline) {
  check_engine(engine);
  return enter_shm_job(place, deadline);
}

}  // namespace fanfold::detail
