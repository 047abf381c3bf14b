#include "transport/loss_report.hpp"

#include "base/settings.hpp"
#include "os/socket_name.hpp"

namespace fanfold::detail {

PeerLost reported_loss(const std::string& message, std::vector<Member> members) {
  try {
    if (const std::optional<std::string> name = setting(loss_socket_variable)) {
      const TimePoint now = Clock::now();
      const Fd socket = SocketName(setting("FANFOLD_JOB").value_or(""), *name).connected(SOCK_DGRAM);
      if (socket) ::send(socket.get(), &now, sizeof now, MSG_NOSIGNAL);
    }
  } catch (const Error&) {
    // No descriptor was free for the report. That must not hide the loss from the caller.
  }
  return {message, std::move(members)};
}

bool has_reported_peer_loss(const Fd& socket) {
  // A member that ran on for longer has handled the loss, and has failed for a reason of its own.
  constexpr Duration max_age = 10s;
  for (TimePoint sent; ::recv(socket.get(), &sent, sizeof sent, 0) == sizeof sent;) {
    if (sent >= Clock::now() - max_age) return true;
  }
  return false;
}

}  // namespace fanfold::detail
