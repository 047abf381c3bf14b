// How a process finds a job on its machine: it connects to an abstract Unix socket that is named after the
// job, and receives the descriptors of the job's shared memory.
#pragma once

#include "transport/shm/shm_context.hpp"

namespace fanfold::detail {

/// Every member holds the same listening socket and accepts on it, so the job's name is taken exactly as long
/// as any member lives. A forked child does not hold the socket.
class RendezvousSocket {
 public:
  explicit RendezvousSocket(Fd listener);
  RendezvousSocket(const RendezvousSocket&) = delete;
  RendezvousSocket& operator=(const RendezvousSocket&) = delete;
  ~RendezvousSocket();

  int descriptor() const { return listener_.get(); }
  /// Sends the job's descriptors to each waiting process of this user.
  void answer(ShmContext& context) const;

 private:
  Fd listener_;
};

struct JobAccess {
  std::unique_ptr<ShmContext> context;
  /// Null for a private job.
  std::unique_ptr<RendezvousSocket> socket;
};

/// Starts the job, unless it is running.
std::optional<JobAccess> try_to_create_job(const JoinSpec& spec);
/// A non-blocking connection. Empty if no process listens under the job's name, or if the backlog is full.
Fd connect_to_job(const std::string& job);

/// Asks a running job for its descriptors. Returns nothing if no member answers promptly.
std::optional<JobAccess> request_access(const std::string& job);

}  // namespace fanfold::detail
