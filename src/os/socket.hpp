// Unix-domain sockets that carry whole messages and file descriptors.
#pragma once

#include <sys/types.h>

#include <deque>
#include <optional>

#include "base/fd.hpp"

namespace fanfold::detail {

/// Two connected sockets that preserve message boundaries.
std::pair<Fd, Fd> socket_pair();

enum class Waiting : bool { no, yes };

/// Sends one message with up to three descriptors. Returns false, with `errno` set, on failure.
bool send_datagram(int socket, ByteView content, std::span<const int> descriptors, Waiting waiting);

/// Reads one message and appends its descriptors. Returns its size, 0 once the peer has closed, or nothing
/// if no message is waiting.
std::optional<std::size_t> receive_datagram(int socket, std::span<std::byte> into,
                                            std::deque<Fd>& descriptors, Waiting waiting);

struct SocketPeer {
  pid_t process = 0;
  uid_t user = 0;
};

/// The process and user that created the other end of a Unix-domain socket.
std::optional<SocketPeer> peer_of(int socket);

}  // namespace fanfold::detail
