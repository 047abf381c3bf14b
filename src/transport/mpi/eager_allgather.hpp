#pragma once

#include <set>

#include "transport/mpi/multiplexer.hpp"
#include "transport/native_collectives.hpp"

namespace fanfold::detail {

class RemoteTeam;

/// Where the notes of a wire's teams arrive. Every member sends its note straight to every other, so a small
/// collective takes one hop, with no allocation.
class EagerAllgather : public std::enable_shared_from_this<EagerAllgather> {
 public:
  /// Beyond this, trees of messages take less time.
  static constexpr std::size_t max_members = 32;

  EagerAllgather(std::shared_ptr<MpiMultiplexer> mux, MpiLabel label) : mux_(std::move(mux)), label_(label) {}

  /// From the fabric.
  void on_payload(MemberId from, ByteView message);
  /// Null for a team that is too large.
  std::unique_ptr<NativeCollectives> native_collectives_for(RemoteTeam& team);

 private:
  class Exchange;

  /// One sender's last two notes. It cannot send a third before this member has sent its second, and so is
  /// done with the first.
  struct PeerBuffer {
    std::array<Bytes, 2> payloads;
    std::atomic<std::uint64_t> count{0};
  };

  std::shared_ptr<MpiMultiplexer> mux_;
  MpiLabel label_;
  /// By the team's token. Both are changed only with the fabric's lock.
  std::map<std::uint64_t, std::map<MemberId, PeerBuffer>> teams_;
  std::set<std::uint64_t> dissolved_;
};

}  // namespace fanfold::detail
