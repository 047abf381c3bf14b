#include "transport/shm/cell.hpp"

#include "base/flat_packet.hpp"
#include "base/text.hpp"

#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define FANFOLD_HAS_THREAD_SANITIZER
extern "C" void AnnotateIgnoreReadsBegin(const char* file, int line);
extern "C" void AnnotateIgnoreReadsEnd(const char* file, int line);
#endif
#endif

namespace fanfold::detail {
namespace {

constexpr std::size_t max_inline = 344;

// This copy races with the owner by design: a cell is a sequence lock, whose reader discards a torn copy.
void read_unguarded(ByteView flat, FunctionRef<void(ByteView)> take) {
#ifdef FANFOLD_HAS_THREAD_SANITIZER
  struct Unwatched {
    Unwatched() { AnnotateIgnoreReadsBegin(__FILE__, __LINE__); }
    ~Unwatched() { AnnotateIgnoreReadsEnd(__FILE__, __LINE__); }
  } const unwatched;
#endif
  take(flat);
}

}  // namespace

struct alignas(cache_gap) Cell::Drawer {
  /// Zero while it is being written.
  std::atomic<std::uint64_t> version;
  std::atomic<std::uint64_t> size;
  std::array<std::byte, max_inline> small;
  /// Where a larger value is.
  std::atomic<std::uint64_t> place;
  std::atomic<std::uint32_t> readers;

  Extent extent() const { return Arena::unpacked(place.load(std::memory_order_acquire)); }
};

struct Cell::Head {
  /// The version times the count of drawers, plus its drawer.
  std::atomic<std::uint64_t> latest;
  std::atomic<bool> sealed;
  std::array<Drawer, drawers> chest;
};

Extent Cell::allocate(Arena& arena) { return arena.allocate(sizeof(Head)); }

Cell::Cell(Arena& arena, std::uint64_t offset)
    : arena_(arena), offset_(offset), head_(arena.map({offset, sizeof(Head)})) {}

std::byte* Cell::View::of(Arena& arena, Extent wanted) {
  if (wanted != extent) {
    memory = arena.map(wanted);
    extent = wanted;
  }
  return memory.data();
}

// The first that is free keeps few drawers in use. A dead reader's mark stays, and only costs a drawer.
std::size_t Cell::choose_drawer(std::size_t latest) const {
  const auto& chest = head().chest;
  std::size_t oldest = (latest + 1) % drawers;
  for (std::size_t index = 0; index < drawers; ++index) {
    if (index == latest) continue;
    if (chest[index].readers == 0) return index;
    if (chest[index].version < chest[oldest].version) oldest = index;
  }
  return oldest;
}

std::byte* Cell::make_room(std::size_t index, std::uint64_t size) {
  Drawer& drawer = head().chest[index];
  if (size <= max_inline) return drawer.small.data();
  // Read once, because a removal may zero the drawer at any moment.
  Extent extent = drawer.extent();
  if (size > extent.size || Arena::rounded(size) < extent.size / 4) {
    const std::uint64_t units = (size + size / 8) / Arena::packed_unit + 1;
    if (units >> Arena::packed_size_bits != 0)
      throw InvalidInput(fmt::format("{} bytes are too many to publish", size));
    const Extent old = std::exchange(extent, arena_.allocate(units * Arena::packed_unit));
    drawer.place = Arena::packed(extent);
    arena_.release(old);
  }
  return written_[index].of(arena_, extent);
}

std::uint64_t Cell::write(std::uint64_t size, FunctionRef<bool(std::byte*)> fill) {
  const std::uint64_t latest = head().latest.load(std::memory_order_relaxed);
  const std::uint64_t version = latest / drawers + 1;
  const std::size_t index = choose_drawer(latest % drawers);
  Drawer& drawer = head().chest[index];
  drawer.version.store(0, std::memory_order_release);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (!fill(make_room(index, size))) return 0;
  drawer.size.store(size, std::memory_order_release);
  drawer.version.store(version, std::memory_order_release);
  head().latest = version * drawers + index;
  return version;
}

std::uint64_t Cell::read(FunctionRef<void(ByteView)> take) {
  struct Mark {
    explicit Mark(Drawer* large) : drawer(large) {
      if (drawer != nullptr) ++drawer->readers;
    }
    ~Mark() {
      if (drawer != nullptr) --drawer->readers;
    }
    Drawer* drawer;
  };
  for (;;) {
    const std::uint64_t latest = head().latest;
    if (latest == 0) return 0;
    const std::uint64_t version = latest / drawers;
    Drawer& drawer = head().chest[latest % drawers];
    const std::uint64_t size = drawer.size.load(std::memory_order_acquire);
    const bool is_small = size <= max_inline;
    const Mark mark(is_small ? nullptr : &drawer);
    const Extent extent = is_small ? Extent{} : drawer.extent();
    if (drawer.version != version || size == 0 || (!is_small && size > extent.size)) {
      // The owner never writes to the latest drawer, so a removal has.
      if (head().latest == latest) return 0;
      continue;
    }
    const std::byte* content = is_small ? drawer.small.data() : read_[latest % drawers].of(arena_, extent);
    read_unguarded({content, size}, take);
    std::atomic_thread_fence(std::memory_order_acquire);
    if (drawer.version.load(std::memory_order_relaxed) == version) return version;
  }
}

std::uint64_t Cell::publish(const Packet& packet) {
  return write(flat_size(packet), [&packet](std::byte* flat) { return write_flat(packet, flat), true; });
}

std::optional<CellStore::Entry> Cell::read() {
  Packet packet;
  const std::uint64_t version = read([&packet](ByteView flat) { packet = read_flat(flat); });
  return version == 0 ? std::nullopt : std::optional(CellStore::Entry{version, std::move(packet)});
}

// Only a removal can change the owner's latest drawer, and it leaves zeros.
bool Cell::try_amend(FunctionRef<bool(ByteView, std::byte*)> write_body) {
  const std::size_t index = head().latest % drawers;
  const std::uint64_t size = head().chest[index].size;
  if (size <= max_inline || size > written_[index].extent.size) return false;
  const std::byte* last = written_[index].memory.data();
  return 0 != write(size, [&](std::byte* next) {
           std::memcpy(next, last, flat_body_offset);
           return write_body({last + flat_body_offset, size - flat_body_offset}, next + flat_body_offset);
         });
}

bool Cell::try_peek(FunctionRef<bool(ByteView)> look) {
  int looks = 0;
  bool is_content = false;
  const auto look_once = [&](ByteView flat) {
    is_content = ++looks == 1 && look(flat.subspan(flat_body_offset));
  };
  return read(look_once) != 0 && is_content;
}

std::uint64_t Cell::version() const { return head().latest / drawers; }

void Cell::seal() { head().sealed = true; }

bool Cell::is_sealed() const { return head().sealed; }

// The head goes first, so that no reader takes zeros for a value.
void Cell::release() {
  std::array<Extent, drawers> extents;
  for (std::size_t index = 0; index < drawers; ++index) extents[index] = head().chest[index].extent();
  arena_.release({offset_, sizeof(Head)});
  for (const Extent extent : extents) arena_.release(extent);
  for (const View& view : written_) arena_.release(view.extent);
  for (const View& view : read_) arena_.release(view.extent);
}

}  // namespace fanfold::detail
