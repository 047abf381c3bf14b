#include "transport/shm/shm_mesh.hpp"

#include "base/settings.hpp"
#include "transport/shm/shm_cell_store.hpp"
#include "transport/shm/shm_team.hpp"

namespace fanfold::detail {

ShmMesh::ShmMesh(Access access, Role role)
    : shm_context_(std::move(access.shm_context)),
      rendezvous_socket_(std::move(access.rendezvous_socket)),
      mailbox_(*shm_context_) {
  const Duration liveness = liveness_period();
  shm_context_->enter(role);
  try {
    monitor_thread_ = std::make_unique<MonitorThread>(*shm_context_, rendezvous_socket_.get(), liveness);
  } catch (...) {
    shm_context_->mark_gone(shm_context_->me(), Presence::left);
    throw;
  }
}

ShmMesh::~ShmMesh() { ShmMesh::leave(); }

void ShmMesh::leave() {
  if (!monitor_thread_) return;
  monitor_thread_.reset();
  rendezvous_socket_.reset();
  shm_context_->mark_gone(shm_context_->me(), Presence::left);
}

void ShmMesh::forget(MemberId member) {
  mailbox_.forget(member);
  vacated_.sweep();
}

bool ShmMesh::await(FunctionRef<bool()> ready, FunctionRef<bool()> is_hopeless, Deadline& deadline) {
  return shm_context_->await(ready, is_hopeless, deadline);
}

std::unique_ptr<CellStore> ShmMesh::open_cell_store(const std::string& name) {
  return std::make_unique<ShmCellStore>(shared_from_this(), name);
}

std::uint64_t ShmMesh::propose_token(std::size_t size) {
  return shm_context_->arena().reserve(ShmTeam::table_size(size)).offset;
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
