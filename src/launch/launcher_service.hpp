// The interface of a service that runs inside the supervisor's event loop, such as the DMLC tracker.
#pragma once

#include "launch/output.hpp"
#include "launch/plan.hpp"

namespace fanfold::detail {

/// No method may block, since the same loop handles the job's output, failures and signals.
class LauncherService {
 public:
  virtual ~LauncherService() = default;

  /// Called before each start of the group. The processes can reach this machine at `own_address`.
  virtual void begin_group(const std::string& own_address, Output& output) = 0;
  virtual Variables variables(const Plan& plan, const Start& start) const = 0;
  virtual void watch(Poller& poller) = 0;
  virtual void serve(const Poller& poller) = 0;
  /// Called when a process has exited with status 0.
  virtual void on_success(const Start& start) = 0;
  /// Whether the processes have connected to each other. From then on a failed process cannot be retried
  /// alone.
  virtual bool has_formed_group() const = 0;
};

}  // namespace fanfold::detail
