// The runner's side of the spot check. It turns a few results into samples, and silences the output of a
// rerun.
#pragma once

#include <array>

#include "base/clock.hpp"
#include "base/fd.hpp"
#include "fold/spec.hpp"
#include "journal/journal.hpp"
#include "pool/workload.hpp"

namespace fanfold::detail {

/// Chooses the results of one job that a runner sends as samples.
class Sampler {
 public:
  /// The sample of a task that took `time`, or nothing if this runner has sent enough.
  std::optional<Value> offer(Program& program, const Value& result, Duration time);

 private:
  unsigned taken_ = 0;
  Duration quickest_ = Duration::max();
  bool has_stopped_ = false;
};

Value sample_of(Program& program, const Value& result, Duration time);
/// The inverse of `sample_of`. It leaves out the fields that identify the task. For a histogram, the digest
/// ignores the order of the result's numbers.
TaskSample read_sample(const Value& sample, FoldKind fold);

/// `TaskSample::platform` of this process.
std::uint64_t own_platform();

/// While it lives, what this process writes to its standard output and error is dropped.
class SilencedOutput {
 public:
  SilencedOutput();
  SilencedOutput(const SilencedOutput&) = delete;
  SilencedOutput& operator=(const SilencedOutput&) = delete;
  ~SilencedOutput();

 private:
  std::array<Fd, 2> saved_;
};

}  // namespace fanfold::detail
