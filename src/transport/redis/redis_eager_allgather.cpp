#include "transport/redis/redis_eager_allgather.hpp"

#include "base/text.hpp"
#include "transport/net/remote_team.hpp"

namespace fanfold::detail {

// A bundle is the token's bytes, and then for each position the size of its encrypted payload and that
// payload.
class RedisEagerAllgather::Exchange final : public NativeCollectives {
 public:
  Exchange(RedisEagerAllgather& owner, RemoteTeam& team) : owner_(owner), team_(team), token_(team.token()) {
    for (const MemberId member : team.members()) members_ += fmt::format("{} ", member);
    const std::lock_guard lock(owner_.mutex_);
    owner_.bundles_[token_];
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() override {
    const std::lock_guard lock(owner_.mutex_);
    owner_.bundles_.erase(token_);
  }

  std::span<const ByteView> eager_allgather(ByteView head, ByteView content, Deadline& deadline) override {
    ++round_;
    post(head, content);
    bundle_.clear();
    const auto has_come = [this] {
      const std::lock_guard lock(owner_.mutex_);
      if (bundle_.empty()) bundle_.swap(owner_.bundles_[token_]);
      return !bundle_.empty();
    };
    const std::size_t size = team_.members().size();
    team_.await(has_come, (team_.position() + 1) % size, deadline);

    PacketReader in({Blob::borrow(bytes_of(bundle_)), {}});
    in.get<std::uint64_t>();
    payloads_.clear();
    for (std::size_t position = 0; position < size; ++position) {
      const std::string_view encrypted = chars_of(in.raw(in.get<std::uint32_t>()));
      payloads_.push_back(position == team_.position() ? ByteView() : decrypt_in_place(position, encrypted));
    }
    return payloads_;
  }

 private:
  std::string aad_of(std::size_t position) const {
    return fmt::format("note:{}:{}:{}", token_, round_, position);
  }

  // `encrypted` is a part of the bundle.
  ByteView decrypt_in_place(std::size_t position, std::string_view encrypted) {
    const std::string_view ciphertext = encrypted.substr(std::min(encrypted.size(), FrameCipher::overhead));
    const std::span payload = std::as_writable_bytes(
        std::span(bundle_.data() + (ciphertext.data() - bundle_.data()), ciphertext.size()));
    owner_.session_.decrypt_into(aad_of(position), encrypted, payload);
    return payload;
  }

  void post(ByteView head, ByteView content) {
    Session& session = owner_.session_;
    const std::string encrypted = session.cipher->encrypted(aad_of(team_.position()), head, content);
    const std::string_view token = chars_of(std::as_bytes(std::span(&token_, 1)));
    const std::lock_guard lock(owner_.mutex_);
    session.writer.post(session.script("allgather", ++owner_.payloads_sent_, token, team_.members().size(),
                                       members_, encrypted));
  }

  RedisEagerAllgather& owner_;
  RemoteTeam& team_;
  std::uint64_t token_;
  std::string members_;
  std::uint64_t round_ = 0;
  std::string bundle_;
  std::vector<ByteView> payloads_;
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
