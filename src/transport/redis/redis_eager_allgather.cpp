#include "transport/redis/redis_eager_allgather.hpp"

#include "base/text.hpp"
#include "transport/net/remote_team.hpp"

namespace fanfold::detail {

// A bundle is the token's bytes, and then each position's sealed note after its size.
class RedisEagerAllgather::Exchange final : public NativeCollectives {
 public:
  Exchange(RedisEagerAllgather& notes, RemoteTeam& team) : office_(notes), team_(team), token_(team.token()) {
    for (const MemberId member : team.members()) members_ += fmt::format("{} ", member);
    const std::lock_guard lock(office_.mutex_);
    office_.bundles_[token_];
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() override {
    const std::lock_guard lock(office_.mutex_);
    office_.bundles_.erase(token_);
  }

  std::span<const ByteView> eager_allgather(ByteView head, ByteView content, Deadline& deadline) override {
    ++round_;
    post(head, content);
    bundle_.clear();
    const auto has_come = [this] {
      const std::lock_guard lock(office_.mutex_);
      if (bundle_.empty()) bundle_.swap(office_.bundles_[token_]);
      return !bundle_.empty();
    };
    const std::size_t size = team_.members().size();
    team_.await(has_come, (team_.position() + 1) % size, deadline);

    PacketReader in({Blob::borrow(bytes_of(bundle_)), {}});
    in.get<std::uint64_t>();
    notes_.clear();
    for (std::size_t position = 0; position < size; ++position) {
      const std::string_view sealed = chars_of(in.raw(in.get<std::uint32_t>()));
      notes_.push_back(position == team_.position() ? ByteView() : decrypt_in_place(position, sealed));
    }
    return notes_;
  }

 private:
  std::string place_of(std::size_t position) const {
    return fmt::format("note:{}:{}:{}", token_, round_, position);
  }

  // `sealed` is a part of the bundle.
  ByteView decrypt_in_place(std::size_t position, std::string_view sealed) {
    const std::string_view ciphertext = sealed.substr(std::min(sealed.size(), FrameCipher::seal_size));
    const std::span note = std::as_writable_bytes(
        std::span(bundle_.data() + (ciphertext.data() - bundle_.data()), ciphertext.size()));
    office_.session_.open_into(place_of(position), sealed, note);
    return note;
  }

  void post(ByteView head, ByteView content) {
    Session& session = office_.session_;
    const std::string sealed = session.frame_cipher->sealed(place_of(team_.position()), head, content);
    const std::string_view token = chars_of(std::as_bytes(std::span(&token_, 1)));
    const std::lock_guard lock(office_.mutex_);
    session.pipeline_writer.post(
        session.script("note", ++office_.notes_sent_, token, team_.members().size(), members_, sealed));
  }

  RedisEagerAllgather& office_;
  RemoteTeam& team_;
  std::uint64_t token_;
  std::string members_;
  std::uint64_t round_ = 0;
  std::string bundle_;
  std::vector<ByteView> notes_;
};

void RedisEagerAllgather::on_bundle(std::string_view bundle) {
  std::uint64_t token = 0;
  bundle.copy(reinterpret_cast<char*>(&token), sizeof token);
  const std::lock_guard lock(mutex_);
  if (const auto team = bundles_.find(token); team != bundles_.end()) team->second = bundle;
}

std::unique_ptr<NativeCollectives> RedisEagerAllgather::native_collectives_for(RemoteTeam& team) {
  if (team.members().size() > max_members) return nullptr;
  return std::make_unique<Exchange>(*this, team);
}

}  // namespace fanfold::detail
