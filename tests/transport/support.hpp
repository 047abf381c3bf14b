// Test packets, and a fixture with the shared memory of a job.
#pragma once

#include <gtest/gtest.h>
#include <sys/stat.h>

#include "transport/shm/shm_context.hpp"
#include "value/support.hpp"

namespace fanfold::detail {

/// Its content tells its number. A large one has an attachment.
inline Packet numbered_packet(std::int64_t number, std::size_t size) {
  const auto shift = static_cast<std::size_t>(number % 23);
  const auto text = std::make_shared<const std::string>(patterned_text(shift + size));
  const Blob content = Blob::borrow(bytes_of(*text).subspan(shift), text);
  if (size < smallest_attachment) return {content, {}};
  return {Blob::copy(bytes_of(std::to_string(number))), {content}};
}

inline bool are_equal(const Packet& packet, const Packet& expected) {
  const auto same = [](const Blob& a, const Blob& b) { return chars_of(a.view()) == chars_of(b.view()); };
  return same(packet.body, expected.body) &&
         std::ranges::equal(packet.attachments, expected.attachments, same);
}

/// The shared memory of a job of one.
class InShmContext : public testing::Test {
 protected:
  InShmContext() { context->enter(Role::worker); }

  std::size_t bytes_in_memory() {
    struct stat status {};
    EXPECT_EQ(::fstat(context->arena().descriptor(), &status), 0);
    return static_cast<std::size_t>(status.st_blocks) * 512;
  }

  std::unique_ptr<ShmContext> context = ShmContext::build({});
};

}  // namespace fanfold::detail
