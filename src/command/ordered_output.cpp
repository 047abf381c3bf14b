#include "command/ordered_output.hpp"

#include <fcntl.h>

#include "base/files.hpp"

namespace fanfold::detail {
namespace {

constexpr std::size_t memory_budget = 8U << 20U;

}  // namespace

void OrderedOutput::add(Index index, const Printed& printed) {
  if (index != next_) {
    held_.emplace(index, Held{store(printed.output), store(printed.errors), printed.tag});
    return;
  }
  console_.print(printed);
  for (++next_; !held_.empty() && held_.begin()->first == next_; ++next_) print_first();
}

void OrderedOutput::flush() {
  while (!held_.empty()) print_first();
}

void OrderedOutput::print_first() {
  const Held held = std::move(held_.extract(held_.begin()).mapped());
  console_.print({load(held.output), load(held.errors), held.tag});
  discard(held.output);
  discard(held.errors);
}

OrderedOutput::Stored OrderedOutput::store(const Blob& content) {
  Stored stored{.offset = spool_size_};
  if (bytes_in_memory_ + content.size() <= memory_budget) {
    stored.in_memory = chars_of(content.view());
    bytes_in_memory_ += content.size();
    return stored;
  }
  if (!spool_) spool_ = temporary_file();
  for_each_piece(content,
                 [this](ByteView piece) { write_all(spool_.get(), piece, "keep output in TMPDIR for -k"); });
  stored.spooled_size = content.size();
  spool_size_ += content.size();
  return stored;
}

Blob OrderedOutput::load(const Stored& stored) const {
  if (stored.spooled_size == 0) return Blob::borrow(bytes_of(stored.in_memory));
  Fd copy = checked_fd(::fcntl(spool_.get(), F_DUPFD_CLOEXEC, 0), "read the output kept for -k");
  return Blob::file(copy.release(), spool_size_).slice(stored.offset, stored.spooled_size);
}

void OrderedOutput::discard(const Stored& stored) {
  bytes_in_memory_ -= stored.in_memory.size();
  if (stored.spooled_size == 0) return;
  // Where the file system cannot do this, the space comes back when the run ends.
  ::fallocate(spool_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(stored.offset),
              static_cast<off_t>(stored.spooled_size));
}

}  // namespace fanfold::detail
