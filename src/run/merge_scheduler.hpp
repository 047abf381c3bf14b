#pragma once

#include "run/run_context.hpp"

namespace fanfold::detail {

/// A user's merge is user's code, so it runs on a runner: as a task of a second job, with the run's inbox.
class MergeScheduler {
 public:
  explicit MergeScheduler(const RunContext& run) : run_(run) {}

  void request(const FoldTree::Merge& merge);
  /// The merged nodes in an outcome of that job. Throws `FoldFailed` if it is a failure.
  std::vector<FoldNode> take(Outcome outcome);
  std::size_t backlog() const { return ranges_.size(); }
  void close();

 private:
  const RunContext& run_;
  std::optional<JobId> job_;
  Index requested_ = 0;
  std::map<Index, Range> ranges_;
};

}  // namespace fanfold::detail
