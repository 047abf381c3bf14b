// Starts a long-lived child from inside a user's program. `start_program` cannot do that: its caller must
// have no signal handlers, and its child is killed when the calling thread ends.
#pragma once

#include "os/program.hpp"

namespace fanfold::detail {

/// Starts a program in a process group of its own, with `socket` as its descriptor number `target`. With
/// `closes_others`, it inherits no descriptor above `target`.
pid_t spawn_with_socket(const Invocation& invocation, std::span<const std::string> environment, int socket,
                        int target, bool closes_others);

/// Forks, after flushing buffered output, which the child would otherwise print again.
pid_t flush_and_fork();

}  // namespace fanfold::detail
