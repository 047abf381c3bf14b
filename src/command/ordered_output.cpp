#include "command/ordered_output.hpp"

#include <fcntl.h>

#include "base/files.hpp"

namespace fanfold::detail {
namespace {

constexpr std::size_t memory_budget = 8U << 20U;

}  // namespace

void OrderedOutput::add(Index index, const Printed& printed) {
  if (index != next_) {
    held_.emplace(index, Held{keep(printed.output), keep(printed.errors), printed.tag});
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
  console_.print({recall(held.output), recall(held.errors), held.tag});
  discard(held.output);
  discard(held.errors);
}

OrderedOutput::Kept OrderedOutput::keep(const Blob& content) {
  Kept kept{.offset = spool_size_};
  if (bytes_in_memory_ + content.size() <= memory_budget) {
    kept.in_memory = chars_of(content.view());
    bytes_in_memory_ += content.size();
    return kept;
  }
  if (!spool_) spool_ = temporary_file();
  for_each_piece(content,
                 [this](ByteView piece) { write_all(spool_.get(), piece, "keep output in TMPDIR for -k"); });
  kept.spooled_size = content.size();
  spool_size_ += content.size();
  return kept;
}

Blob OrderedOutput::recall(const Kept& kept) const {
  if (kept.spooled_size == 0) return Blob::borrow(bytes_of(kept.in_memory));
  Fd copy = checked_fd(::fcntl(spool_.get(), F_DUPFD_CLOEXEC, 0), "read the output kept for -k");
  return Blob::file(copy.release(), spool_size_).slice(kept.offset, kept.spooled_size);
}

void OrderedOutput::discard(const Kept& kept) {
  bytes_in_memory_ -= kept.in_memory.size();
  if (kept.spooled_size == 0) return;
  // Where the file system cannot do this, the space comes back when the run ends.
  ::fallocate(spool_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(kept.offset),
              static_cast<off_t>(kept.spooled_size));
}

}  // namespace fanfold::detail
