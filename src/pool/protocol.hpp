#pragma once

#include <variant>

#include "fold/spec.hpp"
#include "fold/tree.hpp"
#include "pool/local/dispatcher.hpp"
#include "pool/local/runner_ipc.hpp"
#include "pool/results.hpp"

// What a coordinator and its runners say to each other.
namespace fanfold::detail::protocol {

enum Tag : MessageTag {
  /// To a runner: `PoolSpec::is_away`, its GPUs as a text, then the value for `Workload::start`. It answers
  /// `ready` or, with a text, `broken`.
  setup,
  /// To a runner, before its first batch of a job: a `JobHeader`, a `StagingSpec`, then the value for
  /// `Workload::load`.
  open_job,
  /// To a runner: a `JobId`.
  close_job,
  /// To a runner: a `Dispatcher::Assign`, then the items.
  batch,
  /// To a runner: a `SharedBlobs`.
  blobs,
  ready,
  broken,
  /// From a runner, with a text: this host lacks what a job needs.
  unfit,
  /// From a runner: records about its oldest batch.
  report,
  /// From a runner: a blob for the pool's `LogSink`.
  log_record,
  /// From a runner, after its last report: it exits because of `Attempt::ends_runner`.
  exiting,
};

struct JobHeader {
  JobId job = 0;
  FoldSpec fold;
  Checkpoints checkpoints;
  std::uint64_t seed = 0;
  /// Each item is two states of a custom fold, and its result is their merged state.
  bool merges = false;
  /// After a failure, the runner starts nothing that was assigned before the coordinator knew of it.
  bool halts = false;
  /// The job's indices are the turns of a `KeyIndex`. Each item starts with its task's own index, and each
  /// result is a state.
  bool has_keys = false;
  /// Whether runners send a few results in notes as well, for a later spot check.
  bool takes_samples = false;
  /// Each item starts with its task's own index. Its result is the task's sample, or none if the runner's
  /// `TaskSample::platform` is not `platform`.
  bool is_spot_check = false;
  std::uint64_t platform = 0;
  /// For `Attempt`.
  bool began_in_format_1 = false;
};

/// A failed attempt, with `TaskFailure::detail`.
struct Failed {
  Failure failure;
  Value detail;
};

struct SideResult {
  Index index = 0;
  /// Any of these may be none.
  Value content;
  /// From `AttemptFolder::hand_in`.
  Value folder;
  /// From `Sampler`.
  Value sample;
};

/// A `BatchCost` is the last record of its batch.
using Record = std::variant<Results, FoldNode, Failed, SideResult, BatchCost>;

void write_record(PacketWriter& out, const Record& record);
Record read_record(PacketReader& in);

/// How many descriptors a report holds open.
std::size_t files_in(const Packet& report);

}  // namespace fanfold::detail::protocol
