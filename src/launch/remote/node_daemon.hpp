#pragma once

namespace fanfold::detail {

/// Does all of `fanfold node-daemon`, which a remote launcher starts on another host to run and watch
/// processes there.
int run_node_daemon();

}  // namespace fanfold::detail
