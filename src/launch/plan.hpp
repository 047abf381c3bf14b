#pragma once

#include <map>

#include "base/program.hpp"
#include "launch/request.hpp"

namespace fanfold::detail {

/// One start of one of a job's processes.
struct Start {
  /// The rank that the first process in this position had.
  unsigned rank = 0;
  unsigned attempt = 0;
  bool is_respawn = false;
};

/// What each process of a job runs, and with which variables.
class Plan {
 public:
  /// Throws `InvalidInput` for a request that cannot be met.
  explicit Plan(const LaunchRequest& request);

  const std::string& job() const { return job_; }
  const std::string& engine() const { return common_.at("FANFOLD_ENGINE"); }
  unsigned size() const { return size_; }
  std::string_view role(unsigned rank) const { return rank < workers_ ? "worker" : "server"; }
  const Invocation& invocation() const { return invocation_; }

  /// NAME=VALUE for all that the process gets, inherited or not.
  std::vector<std::string> environment(const Start& start) const;
  /// A line that makes a shell do the same, but for the stars that replace secrets.
  std::string shell_line(const Start& start) const;

 private:
  using Variables = std::map<std::string, std::string, std::less<>>;

  void add_assignment(std::string_view assignment);
  void add_defaults();
  /// From `--env`, or else inherited.
  std::optional<std::string> users_value(const char* name) const;
  Variables variables(const Start& start) const;

  std::string job_;
  unsigned workers_;
  unsigned size_;
  Variables common_;
  Invocation invocation_;
};

}  // namespace fanfold::detail
