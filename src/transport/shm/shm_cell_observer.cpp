#include "transport/shm/shm_cell_observer.hpp"

#include <algorithm>

#include "os/process.hpp"
#include "transport/shm/address.hpp"
#include "transport/shm/directory.hpp"
#include "transport/shm/rendezvous_socket.hpp"
#include "transport/shm/shm_cell_store.hpp"

namespace fanfold::detail {
namespace {

/// It maps the job's memory, which so outlasts the members, but takes no slot and does not hold the job's
/// name.
class ShmCellObserver final : public CellObserver {
 public:
  ShmCellObserver(std::unique_ptr<ShmContext> shm_context, std::string job, std::string cell_store)
      : shm_context_(std::move(shm_context)), job_(std::move(job)), cell_store_(std::move(cell_store)) {}

  std::optional<CellSnapshot> look() override {
    // The last members' deaths are seen by nobody.
    const bool has_ended = !connect_to_job(job_);
    CellSnapshot cell_snapshot;
    for (MemberId member = 0; member < shm_context_->slots_taken(); ++member) {
      const Slot& slot = shm_context_->slot(member);
      const Presence presence = slot.presence;
      const bool is_new = slot.is_newcomer;
      cell_snapshot.member_states.push_back(
          {{slot.role, host_, slot.process,
            is_new ? std::uint64_t{max_members} + member : slot.first_rank.load()},
           has_ended && presence == Presence::here ? Presence::died : presence,
           is_new && slot.invitation == 0});
    }
    if (const std::optional<std::uint64_t> offset = find_name(*shm_context_, cell_store_))
      read_cell_store(*offset, cell_snapshot);
    return cell_snapshot;
  }

 private:
  void read_cell_store(std::uint64_t offset, CellSnapshot& cell_snapshot) const {
    Arena& arena = shm_context_->arena();
    const Mapping memory = arena.map({offset, sizeof(CellStoreHead)});
    const auto& head = memory.as<CellStoreHead>();
    if (const std::uint64_t kind = head.answers[static_cast<std::size_t>(CellStore::Question::kind)])
      cell_snapshot.kind = chars_of(arena.load(kind).view());
    for (std::size_t member = 0; member < cell_snapshot.member_states.size(); ++member) {
      const std::uint64_t place = head.cells[member];
      if (place == 0) continue;
      Cell cell(arena, place);
      cell_snapshot.member_states[member].is_sealed = cell.is_sealed();
      if (std::optional<CellStore::Entry> entry = cell.read())
        cell_snapshot.member_states[member].entry = std::move(entry->packet.body);
    }
    if (!head.in_use) cell_snapshot.kind.clear();
  }

  std::unique_ptr<ShmContext> shm_context_;
  std::string job_;
  std::string cell_store_;
  std::string host_ = host_name();
};

}  // namespace

std::unique_ptr<CellObserver> open_shm_cell_observer(const std::string& job, const std::string& cell_store) {
  std::optional<Access> access = knock(job);
  return access ? std::make_unique<ShmCellObserver>(std::move(access->shm_context), job, cell_store)
                : nullptr;
}

}  // namespace fanfold::detail
