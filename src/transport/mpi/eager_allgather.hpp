// Small collectives on MPI in one hop.
#pragma once

#include <set>

#include "transport/mpi/multiplexer.hpp"
#include "transport/native_collectives.hpp"

namespace fanfold::detail {

class RemoteTeam;

/// Receives the payloads of all of a wire's teams. Every member sends its payload straight to every other
/// member, so a small collective takes one hop and allocates nothing.
class EagerAllgather : public std::enable_shared_from_this<EagerAllgather> {
 public:
  /// Beyond this, trees of messages take less time.
  static constexpr std::size_t max_members = 32;

  EagerAllgather(std::shared_ptr<MpiMultiplexer> mux, MpiLabel label) : mux_(std::move(mux)), label_(label) {}

  /// Called with the multiplexer's lock held.
  void on_payload(MemberId from, ByteView message);
  /// Null for a team that is too large.
  std::unique_ptr<NativeCollectives> native_collectives_for(RemoteTeam& team);

 private:
  class Exchange;

  /// One sender's last two payloads. Two are enough: the sender cannot send payload n + 2 until it has this
  /// member's payload n + 1, and this member sends that only when it has finished with payload n.
  struct PeerBuffer {
    std::array<Bytes, 2> payloads;
    std::atomic<std::uint64_t> count{0};
  };

  std::shared_ptr<MpiMultiplexer> mux_;
  MpiLabel label_;
  /// Keyed by the team's token. Both containers change only under the multiplexer's lock.
  std::map<std::uint64_t, std::map<MemberId, PeerBuffer>> teams_;
  std::set<std::uint64_t> dissolved_;
};

}  // namespace fanfold::detail
