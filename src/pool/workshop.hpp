#pragma once

#include "pool/coordinator.hpp"

namespace fanfold::detail {

/// What an agent asks of its host's runners. `Coordinator` and `JobQueue` describe these calls.
class Workshop {
 public:
  virtual ~Workshop() = default;

  virtual unsigned workers() = 0;
  virtual JobId open(JobSpec spec) = 0;
  virtual void push(JobId job, Range range, const ItemBlock& block, Index first,
                    FlushPolicy flush_policy) = 0;
  virtual void resume(JobId job) = 0;
  virtual void stop(JobId job, Coordinator::Running running) = 0;
  virtual Index lookahead(JobId job) = 0;
  virtual std::vector<Range> take_back(JobId job, Index max_count) = 0;
};

}  // namespace fanfold::detail
