#pragma once

#include "launch/remote/channel.hpp"

namespace fanfold::detail {

/// Runs processes on this host as the launcher orders, until it is dismissed, may leave, or loses the
/// launcher. It leaves no descendant. `parent` closes when the remote launcher ends the node daemon. Returns
/// the node daemon's exit status.
int run_node_loop(Channel& launcher, const NodeDaemonConfig& terms, Fd parent);

}  // namespace fanfold::detail
