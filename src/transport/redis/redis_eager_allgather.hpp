#pragma once

#include <map>

#include "transport/native_collectives.hpp"
#include "transport/redis/session.hpp"

namespace fanfold::detail {

class RemoteTeam;

/// The notes of a wire's teams. Redis holds each until a team's last has come, and then sends all to
/// everybody. So a small collective takes one trip, and not one for each level of a tree.
class RedisEagerAllgather {
 public:
  /// Redis copies each note to every member.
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
  /// By a living team's token: the bundle that it has yet to take.
  std::map<std::uint64_t, std::string> bundles_;
  std::uint64_t payloads_sent_ = 0;
};

}  // namespace fanfold::detail
