#pragma once

#include "transport/shm/shm_context.hpp"

namespace fanfold::detail {

/// The listening socket that bears a job's name. Every member holds the same one and answers at it, so the
/// name lasts exactly as long as any of them. A forked child does not hold it.
class RendezvousSocket {
 public:
  explicit RendezvousSocket(Fd listener);
  RendezvousSocket(const RendezvousSocket&) = delete;
  RendezvousSocket& operator=(const RendezvousSocket&) = delete;
  ~RendezvousSocket();

  int descriptor() const { return listener_.get(); }
  /// Hands the job's files to those of this user who are knocking.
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

/// Asks a running job for its files. Nothing if none answers soon.
std::optional<JobAccess> request_access(const std::string& job);

}  // namespace fanfold::detail
