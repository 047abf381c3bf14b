#include "transport/shm/address.hpp"

#include "os/socket.hpp"
#include "os/socket_name.hpp"

namespace fanfold::detail {

Fd listen_for_job(const std::string& job) {
  Fd listener = SocketName(job, "door").bound(SOCK_SEQPACKET);
  if (listener && ::listen(listener.get(), SOMAXCONN) != 0) throw_errno("listen on a socket");
  return listener;
}

Fd connect_to_job(const std::string& job) { return SocketName(job, "door").connected(SOCK_SEQPACKET); }

bool is_own_user(int connection) {
  const std::optional<SocketPeer> peer = peer_of(connection);
  return peer && peer->user == ::geteuid();
}

}  // namespace fanfold::detail
