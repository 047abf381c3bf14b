// A channel in shared memory: wrapping, growing and back-pressure.
#include "transport/shm/channel.hpp"

#include "transport/support.hpp"

namespace fanfold::detail {
namespace {

constexpr std::size_t mebibyte = 1U << 20U;

class Channel : public InShmContext {
 protected:
  bool write(std::size_t size) {
    if (!writer.try_write({9, written}, numbered_packet(written, size))) return false;
    ++written;
    return true;
  }
  void expect_next(std::size_t size) {
    const auto message = reader.try_read(reader.end());
    ASSERT_TRUE(message) << "message " << taken;
    EXPECT_TRUE((message->first == Topic{9, taken}));
    EXPECT_TRUE(are_equal(message->second, numbered_packet(taken, size)))
        << "message " << taken << " of size " << size;
    ++taken;
  }

  ChannelWriter writer{*context, context->me()};
  ChannelReader reader{*context, context->slot(context->me()).inbox};
  std::int64_t written = 0;
  std::int64_t taken = 0;
};

TEST_F(Channel, WrapsInItsFirstRingWhileTheReaderKeepsUp) {
  const std::uint64_t used = context->header().used;
  ASSERT_TRUE(write(0));
  for (std::size_t size = 7; size < 4000; size += 7) {
    ASSERT_TRUE(write(size));
    expect_next(size - 7);
  }
  EXPECT_EQ(context->header().used, used);
}

TEST_F(Channel, GrowsForABacklogAndForALargeMessage) {
  std::vector<std::size_t> sizes(300, 1000);
  sizes.insert(sizes.end(), {mebibyte, 0, 70'000});
  for (const std::size_t size : sizes) ASSERT_TRUE(write(size));
  for (const std::size_t size : sizes) expect_next(size);
  EXPECT_FALSE(reader.try_read(reader.end()));
}

TEST_F(Channel, ASenderFarAheadIsRefusedUntilTheReaderCatchesUp) {
  constexpr std::size_t size = mebibyte / 4;
  while (write(size)) ASSERT_LT(written * size, 16 * mebibyte);
  EXPECT_GE(written * size, 3 * mebibyte);
  EXPECT_TRUE(context->slot(context->me()).has_blocked_sender);
  for (int turn = 0; turn < 40; ++turn) {
    while (!write(size)) ASSERT_NO_FATAL_FAILURE(expect_next(size));
  }
  while (taken < written) ASSERT_NO_FATAL_FAILURE(expect_next(size));
  EXPECT_LT(bytes_in_memory(), 10 * mebibyte);
}

TEST_F(Channel, AHugeMessageWaitsForAnEmptyChannelAndLeavesNoMemoryBehind) {
  constexpr std::size_t size = 66 * mebibyte;
  const Packet huge = numbered_packet(1, size);
  const std::size_t before = bytes_in_memory();
  ASSERT_TRUE(write(1));
  EXPECT_FALSE(writer.try_write({9, 1}, huge));
  expect_next(1);
  ASSERT_TRUE(writer.try_write({9, written++}, huge));
  EXPECT_GT(bytes_in_memory(), size);
  EXPECT_TRUE(are_equal(reader.try_read(reader.end()).value().second, huge));
  ++taken;
  EXPECT_LT(bytes_in_memory(), before + mebibyte);
  ASSERT_TRUE(write(2));
  expect_next(2);
}

}  // namespace
}  // namespace fanfold::detail
