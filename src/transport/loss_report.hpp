// How a member tells `fanfold launch` that it has lost a peer.
//
// One failure makes the other members fail with `PeerLost`, and they may exit before the member that failed
// first. To name the cause, the launcher must know which failures are only consequences. So it holds a
// datagram socket for each process, and a member sends the current time there before it throws `PeerLost`.
// The launcher reads the socket after it has reaped the process, so every report of that process has arrived
// by then.
#pragma once

#include "base/fd.hpp"
#include "fanfold/member.hpp"

namespace fanfold::detail {

/// The variable that names a process's socket among the sockets of its job (see `SocketName`).
inline constexpr const char* loss_socket_variable = "FANFOLD_LOSS_SOCKET";

/// Returns the exception to throw, and reports the loss if `fanfold launch` has started this process. Never
/// waits.
PeerLost reported_loss(const std::string& message, std::vector<Member> members);

/// For the launcher: whether the process that has just ended reported a loss shortly before its end.
bool has_reported_peer_loss(const Fd& socket);

}  // namespace fanfold::detail
