// Names for a job's sockets in Linux's abstract namespace. Such a name needs no file, and disappears when its
// socket is closed, even after a crash.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"

namespace fanfold::detail {

/// `bound` returns an empty `Fd` if the name is taken, and `connected` if no socket accepts under that name.
class SocketName {
 public:
  // A socket's name is limited to 107 bytes, so it holds a hash of the job's name. The start of the job's
  // name is added for people who list sockets.
  SocketName(const std::string& job, std::string_view part) {
    const std::string name = fmt::format("fanfold/{}/{:016x}/{}/{}", ::geteuid(), hash_bytes(bytes_of(job)),
                                         part, job.substr(0, 40));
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

}  // namespace fanfold::detail
