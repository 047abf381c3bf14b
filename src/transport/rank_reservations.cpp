#include "transport/rank_reservations.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "fanfold/error.hpp"
#include "os/socket_name.hpp"

namespace fanfold::detail {

Fd reserve_rank(const std::string& job, unsigned rank) {
  Fd reservation = SocketName(job, std::to_string(rank)).bound(SOCK_DGRAM);
  if (!reservation)
    throw InvalidInput(fmt::format("the job {} is already running; choose another name", excerpt(job)));
  return reservation;
}

char reservation_state(const std::string& path, unsigned rank) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  char state = 0;
  return file && ::pread(file.get(), &state, 1, rank) == 1 ? state : '\0';
}

bool rank_is_reserved(const std::string& job, unsigned rank) {
  if (const std::optional<std::string> path = setting("FANFOLD_RESERVATIONS"))
    return reservation_state(*path, rank) != reservation_given_up;
  return static_cast<bool>(SocketName(job, std::to_string(rank)).connected(SOCK_DGRAM));
}

}  // namespace fanfold::detail
