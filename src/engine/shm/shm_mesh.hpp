#pragma once

#include "base/process.hpp"
#include "engine/shm/mailbox.hpp"
#include "engine/shm/porter.hpp"
#include "engine/shm/vacated.hpp"

namespace fanfold::detail {

/// The mesh for one machine. Making one enters the job, though no team yet.
class ShmMesh final : public Mesh, public std::enable_shared_from_this<ShmMesh> {
 public:
  ShmMesh(Access access, Role role);
  ShmMesh(const ShmMesh&) = delete;
  ShmMesh& operator=(const ShmMesh&) = delete;
  ~ShmMesh() override;

  std::uint64_t incarnation() const override { return hall_->lobby().incarnation; }
  MemberId me() const override { return hall_->me(); }
  Identity identity(MemberId member) const override;
  Presence presence(MemberId member) const override { return hall_->presence(member); }
  void leave() override;
  void forget(MemberId member) override;
  bool try_send(MemberId to, Topic topic, const Packet& packet) override {
    return mailbox_.try_send(to, topic, packet);
  }
  std::optional<Letter> try_receive(std::optional<MemberId> from, Topic topic) override {
    return mailbox_.try_receive(from, topic);
  }
  void drop_messages(std::uint64_t scope) noexcept override;
  bool await(FunctionRef<bool()> ready, FunctionRef<bool()> is_hopeless, Deadline& deadline) override;
  std::unique_ptr<Shelf> open_shelf(const std::string& name) override;
  std::uint64_t propose_token(std::size_t size) override;
  std::shared_ptr<Team> form_team(std::uint64_t token, std::vector<MemberId> members) override;

  Hall& hall() const { return *hall_; }
  Vacated& vacated() { return vacated_; }

 private:
  std::string host_ = host_name();
  std::unique_ptr<Hall> hall_;
  std::unique_ptr<Door> door_;
  Mailbox mailbox_;
  Vacated vacated_;
  std::unique_ptr<Porter> porter_;
};

}  // namespace fanfold::detail
