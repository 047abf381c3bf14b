#include "engine/places.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "engine/socket_name.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {

Fd hold_place(const std::string& job, unsigned rank) {
  Fd place = SocketName(job, std::to_string(rank)).bound(SOCK_DGRAM);
  if (!place) throw InvalidInput(text("the job {} is already running; choose another name", excerpt(job)));
  return place;
}

char mark_of_place(const std::string& places, unsigned rank) {
  const Fd file(::open(places.c_str(), O_RDONLY | O_CLOEXEC));
  char mark = 0;
  return file && ::pread(file.get(), &mark, 1, rank) == 1 ? mark : '\0';
}

bool place_is_held(const std::string& job, unsigned rank) {
  if (const std::optional<std::string> places = setting("FANFOLD_PLACES"))
    return mark_of_place(*places, rank) != place_given_up;
  return static_cast<bool>(SocketName(job, std::to_string(rank)).connected(SOCK_DGRAM));
}

}  // namespace fanfold::detail
