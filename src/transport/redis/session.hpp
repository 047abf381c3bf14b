#pragma once

#include "base/packet.hpp"
#include "transport/member_id.hpp"
#include "transport/redis/frame_cipher.hpp"
#include "transport/redis/pipeline_writer.hpp"

namespace fanfold::detail {

/// A process's line to a job on Redis, before it is a member and after.
struct Session {
  /// `each_call` is an unused deadline, which limits each `call`.
  Session(RedisUrl url, std::string job_name, const Deadline& each_call);

  /// Chooses the run of the job that later calls belong to.
  void set_incarnation(const JobKey& job_key, std::string_view chosen) {
    cipher.emplace(job_key, job, incarnation = chosen);
  }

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
  std::string decrypt(std::string_view aad, std::string_view encrypted) const;
  /// The same, for content of a known size. `content` may be where the ciphertext lies.
  void decrypt_into(std::string_view aad, std::string_view encrypted, std::span<std::byte> content) const;
  [[noreturn]] void throw_not_authentic() const;

  /// A run's *marker* is an empty script with the incarnation in a comment. Redis neither saves nor
  /// replicates its script cache, so only the server process on which the run began has the marker. After
  /// either of these calls has succeeded, every new connection looks for the marker before it sends anything
  /// else.
  void create_marker();
  bool find_marker();

  Server server;
  std::string job;
  /// The Redis key that holds the job, and starts the names of its others.
  std::string root_key;
  std::string incarnation;
  MemberId me = 0;
  std::optional<FrameCipher> cipher;
  PipelineWriter writer;
  Deadline timeout;
};

}  // namespace fanfold::detail
