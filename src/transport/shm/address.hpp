#pragma once

#include <string>

#include "base/fd.hpp"

namespace fanfold::detail {

/// Makes this process the one that answers for a job of this user. Empty if another already does.
Fd listen_for_job(const std::string& job);

/// A connection that does not block. Empty if nobody answers for the job, or if they are busy.
Fd connect_to_job(const std::string& job);

/// Whether the other end of a connection runs as this user.
bool is_own_user(int connection);

}  // namespace fanfold::detail
