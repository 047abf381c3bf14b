// What the coordinator's and the workers' ends of a pool's wire have in common.
#pragma once

#include "transport/net/wire.hpp"

namespace fanfold::detail {

/// On a pool's wire the coordinator is the first member: it is rank 0 on MPI, and it creates the job on
/// Redis.
inline constexpr MemberId coordinating_member = 0;

/// Pools use neither announcements nor cell stores.
class PoolListener : public Wire::Listener {
 public:
  void on_announced(MemberId /*member*/, ByteView /*announcement*/) final {}
  void on_cell_store_change() final {}

 protected:
  ~PoolListener() = default;
};

/// Ignores a failure of the wire, because the wire also reports that failure to its listener.
inline void send_unless_lost(Wire& wire, MemberId to, const Packet& frame) {
  try {
    wire.send(std::span(&to, 1), frame);
  } catch (const EngineLost&) {
  }
}

}  // namespace fanfold::detail
