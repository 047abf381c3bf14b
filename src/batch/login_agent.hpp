#pragma once

#include "base/deadline.hpp"
#include "batch/job_records.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {

/// The job's folder cannot be seen, perhaps only while a file system is away.
class FolderMissing : public Error {
 public:
  using Error::Error;
};

/// The cluster was not reached, or its answer was cut short. The request may or may not have been served.
class Unreachable : public Error {
 public:
  using Error::Error;
};

/// Takes a request to the login agent that a handle leads to, over ssh or on this machine, and gives the
/// reply. Throws `InvalidInput` for what will not pass, and `Error` for what may.
Record call_login_agent(const HandleRecord& handle, AgentRequest request, Deadline::InterruptCheck check);

/// Does all of `fanfold batch clerk`: reads one request from standard input, and prints one reply.
int run_login_agent();

}  // namespace fanfold::detail
