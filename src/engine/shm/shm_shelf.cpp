#include "engine/shm/shm_shelf.hpp"

#include "engine/shm/directory.hpp"
#include "engine/shm/shm_mesh.hpp"

namespace fanfold::detail {

ShmShelf::ShmShelf(std::shared_ptr<ShmMesh> mesh, std::string name)
    : mesh_(std::move(mesh)), hall_(mesh_->hall()), name_(std::move(name)), extent_{0, sizeof(Head)} {
  Arena& arena = hall_.arena();
  const auto make = [&arena] {
    const Extent extent = arena.reserve(sizeof(Head));
    arena.commit({extent.offset + extent.size - 1, 1});
    arena.map(extent).as<Head>().in_use = true;
    return extent.offset;
  };
  const auto unmake = [&arena](std::uint64_t offset) { arena.release({offset, sizeof(Head)}); };
  extent_.offset = find_or_add_name(hall_, name_, make, unmake);
  head_ = arena.map(extent_);
}

// Whatever this member touched after a removal has taken memory again.
ShmShelf::~ShmShelf() {
  if (head().in_use) return;
  if (own_) own_->release();
  for (auto& [owner, cell] : others_) cell.release();
  // The remover needs the head to find all else.
  if (!head().is_being_removed) hall_.arena().release(extent_);
}

Cell& ShmShelf::own_cell() {
  if (own_) return *own_;
  auto& offset = head().cells[hall_.me()];
  const std::uint64_t known = offset;
  const std::uint64_t cell = known != 0 ? known : Cell::allocate(hall_.arena()).offset;
  offset = cell;
  return own_.emplace(hall_.arena(), cell);
}

Cell* ShmShelf::cell_of(MemberId owner) {
  if (const auto known = others_.find(owner); known != others_.end()) return &known->second;
  const std::uint64_t offset = head().cells[owner];
  return offset == 0 ? nullptr : &others_.try_emplace(owner, hall_.arena(), offset).first->second;
}

void ShmShelf::announce_change() {
  if (head().change_expected && head().change_expected.exchange(false)) hall_.ring_all();
}

void ShmShelf::expect_change() {
  if (!head().change_expected) head().change_expected = true;
}

std::uint64_t ShmShelf::publish(const Packet& packet) {
  const std::uint64_t version = own_cell().publish(packet);
  announce_change();
  return version;
}

std::optional<Shelf::Entry> ShmShelf::read(MemberId owner) {
  Cell* cell = cell_of(owner);
  return cell != nullptr ? cell->read() : std::nullopt;
}

bool ShmShelf::try_amend(FunctionRef<bool(ByteView, std::byte*)> write) {
  if (!own_cell().try_amend(write)) return false;
  announce_change();
  return true;
}

bool ShmShelf::try_peek(MemberId owner, FunctionRef<bool(ByteView)> look) {
  Cell* cell = cell_of(owner);
  return cell != nullptr && cell->try_peek(look);
}

std::uint64_t ShmShelf::version(MemberId owner) {
  const Cell* cell = cell_of(owner);
  return cell != nullptr ? cell->version() : 0;
}

std::vector<MemberId> ShmShelf::owners() {
  std::vector<MemberId> owners;
  for (MemberId member = 0, end = hall_.slots_taken(); member < end; ++member) {
    if (head().cells[member] != 0) owners.push_back(member);
  }
  return owners;
}

void ShmShelf::seal() {
  own_cell().seal();
  hall_.ring_all();
}

bool ShmShelf::is_sealed(MemberId owner) {
  const Cell* cell = cell_of(owner);
  return cell != nullptr && cell->is_sealed();
}

std::string ShmShelf::settle(Question question, const std::string& proposal) {
  auto& answer = head().answers[static_cast<std::size_t>(question)];
  std::uint64_t settled = answer;
  if (settled == 0) {
    const std::uint64_t stored = hall_.arena().store(bytes_of(proposal));
    if (answer.compare_exchange_strong(settled, stored)) return proposal;
    hall_.arena().discard(stored);
  }
  return std::string(chars_of(hall_.arena().load(settled).view()));
}

std::int64_t ShmShelf::total() { return head().total; }

std::optional<std::int64_t> ShmShelf::add(std::int64_t amount) {
  std::int64_t before = head().total;
  std::int64_t after = 0;
  do {
    if (__builtin_add_overflow(before, amount, &after)) return std::nullopt;
  } while (!head().total.compare_exchange_weak(before, after));
  return after;
}

void ShmShelf::set(std::int64_t total) { head().total = total; }

// Every step may be repeated, so a second remover finishes the work of one that has died.
void ShmShelf::remove() {
  remove_name(hall_, name_, extent_.offset);
  head().is_being_removed = true;
  head().in_use = false;
  hall_.ring_all();
  for (const MemberId owner : owners()) {
    if (const std::uint64_t offset = head().cells[owner]) Cell(hall_.arena(), offset).release();
  }
  for (const std::uint64_t answer : head().answers) {
    if (answer != 0) hall_.arena().discard(answer);
  }
  hall_.arena().release(extent_);
}

bool ShmShelf::is_removed() { return !head().in_use; }

}  // namespace fanfold::detail
