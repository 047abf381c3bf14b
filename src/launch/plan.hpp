#pragma once

#include "launch/host_file.hpp"
#include "launch/launch.hpp"
#include "os/program.hpp"
#include "os/variables.hpp"
#include "transport/engine.hpp"

namespace fanfold::detail {

/// One start of one of a job's processes.
struct Start {
  /// The rank that the first process in this position had.
  unsigned rank = 0;
  unsigned attempt = 0;
  bool is_respawn = false;
};

/// What each process of a job runs, where, and with which variables.
class Plan {
 public:
  /// Throws `InvalidInput` for a request that cannot be met.
  explicit Plan(LaunchRequest request);

  const LaunchRequest& request() const { return request_; }
  const std::string& job() const { return job_; }
  const EngineChoice& engine() const { return engine_; }
  /// The workers and servers.
  unsigned members() const { return request_.workers + request_.servers; }
  unsigned size() const { return members() + (request_.has_scheduler ? 1 : 0); }
  std::string_view role(unsigned rank) const;
  std::string tag(unsigned rank) const;
  /// Null unless a host file says.
  const Host* host_of(unsigned rank) const;
  /// It has a path only if the job is local. Other hosts look for the program themselves.
  const Invocation& invocation() const { return invocation_; }

  /// Beyond what the processes inherit.
  const Variables& common_variables() const { return common_; }
  Variables own_variables(const Start& start) const;
  /// A line that makes a shell do the same, but for the stars that replace secrets.
  std::string shell_line(const Start& start) const;

 private:
  void add_assignment(std::string_view assignment);
  void assign_hosts();

  LaunchRequest request_;
  std::string job_;
  EngineChoice engine_;
  Variables common_;
  Invocation invocation_;
  std::vector<Host> hosts_;
  /// By rank.
  std::vector<std::size_t> placement_;
};

}  // namespace fanfold::detail
