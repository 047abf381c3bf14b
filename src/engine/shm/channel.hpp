#pragma once

#include <deque>

#include "engine/shm/hall.hpp"

// Messages from one member to one other. They pass through a ring, which the sender replaces with a larger
// one when a message needs it. So a message is in shared memory whole, or not at all.
namespace fanfold::detail {

class ChannelWriter {
 public:
  /// Adds the channel to the receiver's inbox.
  ChannelWriter(Hall& hall, MemberId to);

  /// False while the receiver is too far behind.
  bool try_write(Topic topic, const Packet& packet);
  /// Frees the memory, once the receiver has gone.
  void release();

 private:
  std::uint64_t room_needed(std::uint64_t size) const;
  bool fits(std::uint64_t size) const;
  void move_to_new_ring(std::uint64_t capacity);
  std::byte* cursor() const { return ring_.data() + (written_ - ring_start_) % ring_extent_.size; }

  Hall& hall_;
  Slot& receiver_;
  Extent head_extent_;
  Mapping head_;
  Extent ring_extent_;
  Mapping ring_;
  /// Positions in the stream of all bytes ever written.
  std::uint64_t ring_start_ = 0;
  std::uint64_t written_ = 0;
  std::uint64_t known_taken_ = 0;
  /// Earlier rings that the receiver may not have reached the end of, with that end.
  std::deque<std::pair<Extent, std::uint64_t>> old_rings_;
};

class ChannelReader {
 public:
  ChannelReader(Hall& hall, std::uint64_t offset);

  MemberId sender() const;
  /// The channel that the inbox had before this one, or zero.
  std::uint64_t previous() const;

  /// The position up to which the sender has written.
  std::uint64_t end() const;
  /// The next message before such a position.
  std::optional<std::pair<Topic, Packet>> try_read(std::uint64_t written);
  /// Frees the memory, once the sender has gone.
  void release();

 private:
  void follow_jumps(std::uint64_t written);
  const std::byte* cursor() const { return ring_.data() + (taken_ - ring_start_) % ring_extent_.size; }

  Hall& hall_;
  Extent head_extent_;
  Mapping head_;
  Extent ring_extent_;
  Mapping ring_;
  std::uint64_t ring_start_ = 0;
  std::uint64_t taken_ = 0;
};

}  // namespace fanfold::detail
