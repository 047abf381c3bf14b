#pragma once

namespace fanfold::detail {

/// From now on SIGINT, SIGTERM and SIGHUP are noted instead of ending the process, and a write that fails
/// returns an error instead of raising a signal.
void catch_interrupts();

/// The first of those signals to have come, or 0.
int interrupting_signal();

}  // namespace fanfold::detail
