#include "transport/shm/shm_cell_store.hpp"

#include "transport/shm/directory.hpp"
#include "transport/shm/shm_mesh.hpp"

namespace fanfold::detail {

ShmCellStore::ShmCellStore(std::shared_ptr<ShmMesh> mesh, std::string name)
    : mesh_(std::move(mesh)),
      shm_context_(mesh_->shm_context()),
      name_(std::move(name)),
      extent_{0, sizeof(Head)} {
  Arena& arena = shm_context_.arena();
  const auto make = [&arena] {
    const Extent extent = arena.reserve(sizeof(Head));
    arena.commit({extent.offset + extent.size - 1, 1});
    arena.map(extent).as<Head>().in_use = true;
    return extent.offset;
  };
  const auto unmake = [&arena](std::uint64_t offset) { arena.release({offset, sizeof(Head)}); };
  extent_.offset = find_or_add_name(shm_context_, name_, make, unmake);
  head_ = arena.map(extent_);
}

// Whatever this member touched after a removal has taken memory again.
ShmCellStore::~ShmCellStore() {
  if (head().in_use) return;
  if (own_) own_->release();
  for (auto& [owner, cell] : others_) cell.release();
  // The remover needs the head to find all else.
  if (!head().is_being_removed) shm_context_.arena().release(extent_);
}

Cell& ShmCellStore::own_cell() {
  if (own_) return *own_;
  auto& offset = head().cells[shm_context_.me()];
  const std::uint64_t known = offset;
  const std::uint64_t cell = known != 0 ? known : Cell::allocate(shm_context_.arena()).offset;
  offset = cell;
  return own_.emplace(shm_context_.arena(), cell);
}

Cell* ShmCellStore::cell_of(MemberId owner) {
  if (const auto known = others_.find(owner); known != others_.end()) return &known->second;
  const std::uint64_t offset = head().cells[owner];
  return offset == 0 ? nullptr : &others_.try_emplace(owner, shm_context_.arena(), offset).first->second;
}

void ShmCellStore::announce_change() {
  if (head().change_expected && head().change_expected.exchange(false)) shm_context_.ring_all();
}

void ShmCellStore::expect_change() {
  if (!head().change_expected) head().change_expected = true;
}

std::uint64_t ShmCellStore::publish(const Packet& packet) {
  const std::uint64_t version = own_cell().publish(packet);
  announce_change();
  return version;
}

std::optional<CellStore::Entry> ShmCellStore::read(MemberId owner) {
  Cell* cell = cell_of(owner);
  return cell != nullptr ? cell->read() : std::nullopt;
}

bool ShmCellStore::try_amend(FunctionRef<bool(ByteView, std::byte*)> write) {
  if (!own_cell().try_amend(write)) return false;
  announce_change();
  return true;
}

bool ShmCellStore::try_peek(MemberId owner, FunctionRef<bool(ByteView)> look) {
  Cell* cell = cell_of(owner);
  return cell != nullptr && cell->try_peek(look);
}

std::uint64_t ShmCellStore::version(MemberId owner) {
  const Cell* cell = cell_of(owner);
  return cell != nullptr ? cell->version() : 0;
}

std::vector<MemberId> ShmCellStore::owners() {
  std::vector<MemberId> owners;
  for (MemberId member = 0, end = shm_context_.slots_taken(); member < end; ++member) {
    if (head().cells[member] != 0) owners.push_back(member);
  }
  return owners;
}

void ShmCellStore::seal() {
  own_cell().seal();
  shm_context_.ring_all();
}

bool ShmCellStore::is_sealed(MemberId owner) {
  const Cell* cell = cell_of(owner);
  return cell != nullptr && cell->is_sealed();
}

std::string ShmCellStore::settle(Question question, const std::string& proposal) {
  auto& answer = head().answers[static_cast<std::size_t>(question)];
  std::uint64_t settled = answer;
  if (settled == 0) {
    const std::uint64_t stored = shm_context_.arena().store(bytes_of(proposal));
    if (answer.compare_exchange_strong(settled, stored)) return proposal;
    shm_context_.arena().discard(stored);
  }
  return std::string(chars_of(shm_context_.arena().load(settled).view()));
}

std::int64_t ShmCellStore::total() { return head().total; }

std::optional<std::int64_t> ShmCellStore::add(std::int64_t amount) {
  std::int64_t before = head().total;
  std::int64_t after = 0;
  do {
    if (__builtin_add_overflow(before, amount, &after)) return std::nullopt;
  } while (!head().total.compare_exchange_weak(before, after));
  return after;
}

void ShmCellStore::set(std::int64_t total) { head().total = total; }

// Every step may be repeated, so a second remover finishes the work of one that has died.
void ShmCellStore::remove() {
  remove_name(shm_context_, name_, extent_.offset);
  head().is_being_removed = true;
  head().in_use = false;
  shm_context_.ring_all();
  for (const MemberId owner : owners()) {
    if (const std::uint64_t offset = head().cells[owner]) Cell(shm_context_.arena(), offset).release();
  }
  for (const std::uint64_t answer : head().answers) {
    if (answer != 0) shm_context_.arena().discard(answer);
  }
  shm_context_.arena().release(extent_);
}

bool ShmCellStore::is_removed() { return !head().in_use; }

}  // namespace fanfold::detail
