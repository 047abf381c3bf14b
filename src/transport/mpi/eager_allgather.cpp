#include "transport/mpi/eager_allgather.hpp"

#include "transport/net/remote_team.hpp"

namespace fanfold::detail {

// A team takes no step after a failed step, so all members count the same rounds.
class EagerAllgather::Exchange final : public NativeCollectives {
 public:
  Exchange(std::shared_ptr<EagerAllgather> allgather, RemoteTeam& team)
      : allgather_(std::move(allgather)),
        team_(team),
        token_(team.token()),
        payloads_(team.members().size()) {
    allgather_->mux_->with_lock([this] {
      for (const MemberId member : team_.members())
        peer_buffers_.push_back(&allgather_->teams_[token_][member]);
    });
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() override {
    allgather_->mux_->with_lock([this] {
      allgather_->teams_.erase(token_);
      allgather_->dissolved_.insert(token_);
    });
  }

  std::span<const ByteView> eager_allgather(ByteView head, ByteView content, Deadline& deadline) override {
    const std::size_t size = payloads_.size();
    const std::size_t me = team_.position();
    const std::array<ByteView, 3> pieces{std::as_bytes(std::span(&token_, 1)), head, content};
    for (std::size_t to = me + 1; to < me + size; ++to)
      allgather_->mux_->transport().send(team_.members()[to < size ? to : to - size], allgather_->label_,
                                         pieces);
    const std::uint64_t round = rounds_++;
    for (std::size_t position = 0; position < size; ++position) {
      if (position == me) continue;
      const PeerBuffer& peer_buffer = *peer_buffers_[position];
      const auto has_come = [&] { return peer_buffer.count.load(std::memory_order_acquire) > round; };
      team_.await(has_come, position, deadline);
      payloads_[position] = peer_buffer.payloads[round % 2].view();
    }
    return payloads_;
  }

 private:
  std::shared_ptr<EagerAllgather> allgather_;
  RemoteTeam& team_;
  std::uint64_t token_;
  std::vector<PeerBuffer*> peer_buffers_;
  std::vector<ByteView> payloads_;
  std::uint64_t rounds_ = 0;
};

void EagerAllgather::on_payload(MemberId from, ByteView message) {
  std::uint64_t token = 0;
  std::memcpy(&token, message.data(), sizeof token);
  if (!teams_.contains(token) && dissolved_.contains(token)) return;
  PeerBuffer& peer_buffer = teams_[token][from];
  const std::uint64_t count = peer_buffer.count.load(std::memory_order_relaxed);
  Bytes& payload = peer_buffer.payloads[count % 2];
  payload.truncate(0);
  payload.append(message.subspan(sizeof token));
  peer_buffer.count.store(count + 1, std::memory_order_release);
}

std::unique_ptr<NativeCollectives> EagerAllgather::native_collectives_for(RemoteTeam& team) {
  if (team.members().size() > max_members) return nullptr;
  return std::make_unique<Exchange>(shared_from_this(), team);
}

}  // namespace fanfold::detail
