#pragma once

#include "launch/remote/channel.hpp"

namespace fanfold::detail {

/// Runs processes on this host as the launcher orders, until it is dismissed, may leave, or loses the
/// launcher. It leaves no descendant. `parent` closes when the carrier ends the shepherd. Returns the
/// shepherd's exit status.
int tend_flock(Channel& launcher, const ShepherdTerms& terms, Fd parent);

}  // namespace fanfold::detail
