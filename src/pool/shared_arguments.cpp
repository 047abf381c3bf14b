#include "pool/shared_arguments.hpp"

#include <algorithm>

#include "fanfold/error.hpp"
#include "os/shared_memory.hpp"

namespace fanfold::detail {
namespace {

constexpr std::size_t smallest_shared = 4U << 20U;
constexpr std::size_t max_recent = 16;

// Each file holds a descriptor until its tasks are done. The kernel gives out the lowest free number, so a
// high one says that the program is running short.
Blob copy_of(ByteView content) {
  if (content.size() < smallest_shared) return Blob::copy(content);
  try {
    const Fd probe = memory_file(1);
    const std::size_t max_descriptors = std::min<std::size_t>(open_file_limit() / 2, 512);
    if (static_cast<std::size_t>(probe.get()) < max_descriptors) return copy_to_memory_file(content);
  } catch (const Error&) {
    // A limit on files or their size need not stop a plain copy.
  }
  return Blob::copy(content);
}

}  // namespace

Blob SharedArguments::keep(const Blob& borrowed) {
  const ByteView content = borrowed.view();
  std::erase_if(recent_, [](const Copy& copy) { return copy.kept.lock().empty(); });
  for (const Copy& copy : recent_) {
    Blob kept = copy.kept.lock();
    if (copy.source != content.data() || kept.size() != content.size()) continue;
    if (lenders_are_constant_ || chars_of(kept.view()) == chars_of(content)) return kept;
  }
  Blob kept = copy_of(content);
  recent_.push_front({content.data(), lenders_are_constant_ ? borrowed : Blob(), Blob::Weak(kept)});
  if (recent_.size() > max_recent) recent_.pop_back();
  return kept;
}

}  // namespace fanfold::detail
