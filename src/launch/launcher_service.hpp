#pragma once

#include "launch/output.hpp"
#include "launch/plan.hpp"

namespace fanfold::detail {

/// What the launcher runs for a job's processes, such as a tracker. No call may wait.
class LauncherService {
 public:
  virtual ~LauncherService() = default;

  /// Before each group. Its processes reach this machine at `own_address`.
  virtual void begin_group(const std::string& own_address, Output& output) = 0;
  virtual Variables variables(const Plan& plan, const Start& start) const = 0;
  virtual void watch(Poller& poller) = 0;
  virtual void serve(const Poller& poller) = 0;
  /// A process has ended with status 0.
  virtual void on_success(const Start& start) = 0;
  /// Whether the processes now depend on each other, so that one alone cannot be tried again.
  virtual bool has_formed_group() const = 0;
};

}  // namespace fanfold::detail
