#include "engine/shm/address.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/hash.hpp"
#include "base/settings.hpp"
#include "base/socket.hpp"
#include "base/text.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {
namespace {

class Address {
 public:
  // A socket's name is short and a job's may be long. Its start is there for people who list sockets.
  Address(const std::string& job, std::string_view part) {
    const std::string name =
        text("fanfold/{}/{:016x}/{}/{}", ::geteuid(), hash_bytes(bytes_of(job)), part, job.substr(0, 40));
    name.copy(&address_.sun_path[1], name.size());
    size_ = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  }

  Fd bound(int type) const {
    Fd socket = make_socket(type);
    if (::bind(socket.get(), generic(), size_) == 0) return socket;
    if (errno != EADDRINUSE) throw_errno("name a socket");
    return {};
  }

  Fd connected(int type) const {
    Fd socket = make_socket(type);
    if (::connect(socket.get(), generic(), size_) == 0) return socket;
    if (errno != ECONNREFUSED && errno != EAGAIN) throw_errno("connect to a job");
    return {};
  }

 private:
  static Fd make_socket(int type) {
    return checked_fd(::socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket");
  }
  const sockaddr* generic() const { return reinterpret_cast<const sockaddr*>(&address_); }

  sockaddr_un address_{AF_UNIX, {}};
  socklen_t size_;
};

}  // namespace

Fd listen_for_job(const std::string& job) {
  Fd listener = Address(job, "door").bound(SOCK_SEQPACKET);
  if (listener && ::listen(listener.get(), SOMAXCONN) != 0) throw_errno("listen on a socket");
  return listener;
}

Fd connect_to_job(const std::string& job) { return Address(job, "door").connected(SOCK_SEQPACKET); }

bool is_own_user(int connection) {
  const std::optional<SocketPeer> peer = peer_of(connection);
  return peer && peer->user == ::geteuid();
}

Fd hold_place(const std::string& job, unsigned rank) {
  Fd place = Address(job, std::to_string(rank)).bound(SOCK_DGRAM);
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
  return static_cast<bool>(Address(job, std::to_string(rank)).connected(SOCK_DGRAM));
}

}  // namespace fanfold::detail
