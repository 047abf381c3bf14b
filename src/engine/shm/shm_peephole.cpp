#include "engine/shm/shm_peephole.hpp"

#include <algorithm>

#include "base/process.hpp"
#include "engine/shm/address.hpp"
#include "engine/shm/directory.hpp"
#include "engine/shm/door.hpp"
#include "engine/shm/shm_shelf.hpp"

namespace fanfold::detail {
namespace {

/// It maps the job's memory, which so outlasts the members, but takes no slot and does not hold the job's
/// name.
class ShmPeephole final : public Peephole {
 public:
  ShmPeephole(std::unique_ptr<Hall> hall, std::string job, std::string shelf)
      : hall_(std::move(hall)), job_(std::move(job)), shelf_(std::move(shelf)) {}

  std::optional<Glimpse> look() override {
    // The last members' deaths are seen by nobody.
    const bool has_ended = !connect_to_job(job_);
    Glimpse glimpse;
    for (MemberId member = 0; member < hall_->slots_taken(); ++member) {
      const Slot& slot = hall_->slot(member);
      const Presence presence = slot.presence;
      const bool is_new = slot.is_newcomer;
      glimpse.seats.push_back({{slot.role, host_, slot.process,
                                is_new ? std::uint64_t{most_members} + member : slot.first_rank.load()},
                               has_ended && presence == Presence::here ? Presence::died : presence,
                               is_new && slot.invitation == 0});
    }
    if (const std::optional<std::uint64_t> offset = find_name(*hall_, shelf_)) read_shelf(*offset, glimpse);
    return glimpse;
  }

 private:
  void read_shelf(std::uint64_t offset, Glimpse& glimpse) const {
    Arena& arena = hall_->arena();
    const Mapping memory = arena.map({offset, sizeof(ShelfHead)});
    const auto& head = memory.as<ShelfHead>();
    if (const std::uint64_t kind = head.answers[static_cast<std::size_t>(Shelf::Question::kind)])
      glimpse.kind = chars_of(arena.load(kind).view());
    for (std::size_t member = 0; member < glimpse.seats.size(); ++member) {
      const std::uint64_t place = head.cells[member];
      if (place == 0) continue;
      Cell cell(arena, place);
      glimpse.seats[member].is_sealed = cell.is_sealed();
      if (std::optional<Shelf::Entry> entry = cell.read())
        glimpse.seats[member].entry = std::move(entry->packet.body);
    }
    if (!head.in_use) glimpse.kind.clear();
  }

  std::unique_ptr<Hall> hall_;
  std::string job_;
  std::string shelf_;
  std::string host_ = host_name();
};

}  // namespace

std::unique_ptr<Peephole> open_shm_peephole(const std::string& job, const std::string& shelf) {
  std::optional<Access> access = knock(job);
  return access ? std::make_unique<ShmPeephole>(std::move(access->hall), job, shelf) : nullptr;
}

}  // namespace fanfold::detail
