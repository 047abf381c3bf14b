#pragma once

#include "base/packet.hpp"
#include "engine/member_id.hpp"
#include "engine/redis/courier.hpp"
#include "engine/redis/job_key.hpp"

namespace fanfold::detail {

/// A process's line to a job on Redis, before it is a member and after.
struct Session {
  /// `each_call` is an unused deadline, which limits each `call`.
  Session(RedisUrl url, std::string job_name, const Deadline& each_call);

  /// A call of an operation of job.lua.
  template <class... Words>
  Command script(std::string_view operation, const Words&... words) const {
    return Command::script(root_key, operation, incarnation, me, words...);
  }
  /// For a user's own call. After `Timeout` or an interrupt, the command may still take effect.
  Reply call(Command command);
  /// One of this incarnation's keys.
  std::string key(std::string_view name) const {
    return root_key + ':' + incarnation + ':' + std::string(name);
  }
  /// The content of something sealed for this place. Throws `EngineLost` if it is not genuine.
  ByteView open(std::string_view place, std::string_view sealed) const;

  Server server;
  std::string job;
  /// The Redis key that holds the job, and starts the names of its others.
  std::string root_key;
  std::string incarnation;
  MemberId me = 0;
  std::optional<Sealer> sealer;
  Courier courier;
  Deadline patience;
};

/// A packet travels flat, in chunks that Redis can handle without keeping others waiting.
struct Chunk {
  static constexpr std::size_t capacity = 1U << 20U;

  MemberId from = 0;
  std::uint32_t index = 0;
  /// For a frame, its count among its sender's chunks. For an entry, its version.
  std::uint64_t number = 0;
  std::uint64_t total_size = 0;

  static Blob flatten(const Packet& packet);
  static std::uint32_t count_for(std::uint64_t total_size) {
    return static_cast<std::uint32_t>((total_size - 1) / capacity + 1);
  }
  /// Adds this chunk of `flat` to a command, as one argument.
  void add_to(Command& command, const Sealer& sealer, std::string_view place, const Blob& flat) const;
  /// Splits an opened chunk into its head and its part of the packet.
  static std::pair<Chunk, ByteView> read(ByteView opened);
};

}  // namespace fanfold::detail
