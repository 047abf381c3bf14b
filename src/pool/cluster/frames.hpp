#pragma once

#include "base/packet.hpp"
#include "pool/pool_spec.hpp"

// What a coordinator and its agents say to each other.
namespace fanfold::detail {

/// Tells apart the pools that share a wire.
using PoolNumber = std::uint32_t;

enum class FrameKind : std::uint32_t {
  // To an agent. Those from `open_job` on go on with a `JobId`.
  /// `AgentConfig`.
  open_pool,
  close_pool,
  /// A `SharedBlobs`, then a count and that many `BlobRef`s of code, which the agent takes from its host's
  /// cache.
  blobs,
  /// The answer to `want`: a blob for each `BlobChunk`, or none at all if their job has ended.
  chunks,
  /// A `JobHeader`, a `JobPolicy`, a `StagingSpec`, and the value for `Workload::load`.
  open_job,
  /// A `Range`, and its items.
  assign,
  /// How many tasks to return. The answer is a report on any that are, and then `recalled`.
  recall,
  /// Whether to kill.
  stop_job,
  close_job,

  // From an agent.
  /// How many runners it has.
  ready,
  /// A text: why the host lacks what it takes to run this pool's tasks.
  unfit,
  /// A text: why its runners failed.
  broken,
  /// A `JobId`, a `Credit`, a count of returned ranges and those, and then records. Notes come just before
  /// the
  /// record that settles their tasks.
  report,
  recalled,
  /// `BlobChunk`s.
  want,
  /// It takes no more tasks.
  retiring,
  heartbeat,
  /// A blob for the pool's `LogSink`.
  log_record,
};

struct FrameHead {
  PoolNumber pool = 0;
  FrameKind kind = FrameKind::heartbeat;

  static FrameHead of(const Packet& frame) { return PacketReader({frame.body, {}}).get<FrameHead>(); }
};

template <class... Fields>
PacketWriter start_frame(PoolNumber pool, FrameKind kind, const Fields&... fields) {
  PacketWriter out;
  out.put(FrameHead{pool, kind});
  (out.put(fields), ...);
  return out;
}

/// What a process says when it joins a pool's wire.
struct PoolHello {
  /// `workers` is the number that this process was told to have.
  static Bytes own(std::optional<unsigned> workers = std::nullopt);
  /// Throws `InvalidInput` unless it comes from a pool of this version of Fanfold. `who` names its sender.
  static PoolHello read(ByteView hello, std::string_view who);

  std::string host;
  std::int64_t process = 0;
  /// Those that it may use, and all that its host has.
  unsigned cores = 1;
  unsigned cores_of_host = 1;
  std::optional<unsigned> workers;
  std::string device_scope;
  Devices devices;
};

/// What an agent needs to start its runners.
struct AgentConfig {
  void write(PacketWriter& out) const;
  static AgentConfig read(PacketReader& in);

  ExecutedForkServer fork_server;
  Value setup;
  ResourceRequest resources;
  /// Those that are for this agent.
  Devices devices;
};

}  // namespace fanfold::detail
