#include "base/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/text.hpp"

namespace fanfold::detail {
namespace {

Fd empty_memory_file(std::size_t size, const std::string& action) {
  // Growing past the limit would raise SIGXFSZ.
  rlimit limit{};
  if (::getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) throw_errno(action, EFBIG);
  return checked_fd(::memfd_create("fanfold", MFD_CLOEXEC), action);
}

std::string making(std::size_t size) { return text("make {} bytes of shared memory", size); }

}  // namespace

Fd memory_file(std::size_t size) {
  const std::string action = making(size);
  Fd file = empty_memory_file(size, action);
  while (::fallocate(file.get(), 0, 0, static_cast<off_t>(size)) != 0) {
    if (errno != EINTR) throw_errno(action);
  }
  return file;
}

Blob copy_to_memory_file(ByteView content) {
  const std::string action = making(content.size());
  Fd file = empty_memory_file(content.size(), action);
  // Unlike stores to a mapping, `write` takes no page faults and zeroes nothing.
  write_all(file.get(), content, action);
  return Blob::file(file.release(), content.size());
}

Mapping::Mapping(int descriptor, std::size_t offset, std::size_t size, int flags)
    : skipped_(offset % static_cast<std::size_t>(::getpagesize())) {
  size_ = skipped_ + size;
  void* start = ::mmap(nullptr, size_, PROT_READ | PROT_WRITE, flags, descriptor,
                       static_cast<off_t>(offset - skipped_));
  if (start == MAP_FAILED) throw_errno(text("map {} bytes", size));
  start_ = static_cast<std::byte*>(start);
}

Mapping Mapping::shared(int descriptor, std::size_t size) {
  return {descriptor, 0, size, descriptor < 0 ? MAP_SHARED | MAP_ANONYMOUS : MAP_SHARED};
}

Mapping Mapping::private_copy(const Blob& blob) {
  return {blob.descriptor(), blob.file_offset(), blob.size(), MAP_PRIVATE};
}

Mapping::~Mapping() {
  if (start_ != nullptr) ::munmap(start_, size_);
}

}  // namespace fanfold::detail
