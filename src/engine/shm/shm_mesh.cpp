#include "engine/shm/shm_mesh.hpp"

#include "base/settings.hpp"
#include "engine/shm/shm_shelf.hpp"
#include "engine/shm/shm_team.hpp"

namespace fanfold::detail {

ShmMesh::ShmMesh(Access access, Role role)
    : hall_(std::move(access.hall)), door_(std::move(access.door)), mailbox_(*hall_) {
  const Duration liveness = liveness_period();
  hall_->enter(role);
  try {
    porter_ = std::make_unique<Porter>(*hall_, door_.get(), liveness);
  } catch (...) {
    hall_->mark_gone(hall_->me(), Presence::left);
    throw;
  }
}

ShmMesh::~ShmMesh() { ShmMesh::leave(); }

Identity ShmMesh::identity(MemberId member) const {
  const Slot& slot = hall_->slot(member);
  return {slot.role, host_, slot.process,
          slot.is_newcomer ? std::uint64_t{most_members} + member : slot.first_rank.load()};
}

void ShmMesh::leave() {
  if (!porter_) return;
  porter_.reset();
  door_.reset();
  hall_->mark_gone(hall_->me(), Presence::left);
}

void ShmMesh::forget(MemberId member) {
  mailbox_.forget(member);
  vacated_.sweep();
}

bool ShmMesh::await(FunctionRef<bool()> ready, FunctionRef<bool()> is_hopeless, Deadline& deadline) {
  return hall_->await(ready, is_hopeless, deadline);
}

std::unique_ptr<Shelf> ShmMesh::open_shelf(const std::string& name) {
  return std::make_unique<ShmShelf>(shared_from_this(), name);
}

std::uint64_t ShmMesh::propose_token(std::size_t size) {
  return hall_->arena().reserve(ShmTeam::table_size(size)).offset;
}

std::shared_ptr<Team> ShmMesh::form_team(std::uint64_t token, std::vector<MemberId> members) {
  return std::make_shared<ShmTeam>(shared_from_this(), token, std::move(members));
}

void ShmMesh::drop_messages(std::uint64_t scope) noexcept {
  try {
    if (presence(me()) == Presence::here) mailbox_.discard(scope);
  } catch (const std::exception&) {
    // Out of memory. The messages stay where they are, and match no later step.
  }
}

}  // namespace fanfold::detail
