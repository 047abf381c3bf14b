// Small collectives on Redis in one round trip.
#pragma once

#include <map>

#include "transport/native_collectives.hpp"
#include "transport/redis/session.hpp"

namespace fanfold::detail {

class RemoteTeam;

/// job.lua holds each member's payload until the whole team has sent theirs, and then sends the bundle of all
/// payloads to every member. So a small collective takes one round trip, instead of one for each level of a
/// tree.
class RedisEagerAllgather {
 public:
  /// Redis copies each payload to every member, so larger teams use trees of messages.
  static constexpr std::size_t max_members = 16;

  explicit RedisEagerAllgather(Session& session) : session_(session) {}

  /// From the listening thread.
  void on_bundle(std::string_view bundle);
  /// Null for a team that is too large.
  std::unique_ptr<NativeCollectives> native_collectives_for(RemoteTeam& team);

 private:
  class Exchange;

  Session& session_;
  std::mutex mutex_;
  /// For each existing team, by token: the bundle that has arrived and not been taken yet.
  std::map<std::uint64_t, std::string> bundles_;
  std::uint64_t payloads_sent_ = 0;
};

}  // namespace fanfold::detail
