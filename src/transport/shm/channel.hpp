// Messages from one member to another, through a single-producer, single-consumer ring in shared memory. The
// sender replaces the ring with a larger ring when a message needs it. So a message is published whole or not
// at all, and a sender's death leaves no partial message. A member's *inbox* is the linked list of the
// channels that lead to it.
#pragma once

#include "transport/shm/shm_context.hpp"

namespace fanfold::detail {

/// Frees every channel to a member that has gone. This cannot be left to the senders, which may have gone
/// too.
void release_inbox(ShmContext& context, MemberId gone);

class ChannelWriter {
 public:
  /// Adds the channel to the receiver's inbox.
  ChannelWriter(ShmContext& context, MemberId to);

  /// False while the receiver is too far behind.
  bool try_write(Topic topic, const Packet& packet);
  /// Frees the channel, including the pages that this writer has touched since `release_inbox`.
  void release();
  /// The same, but only if another member has already freed the channel because one end has gone. Writing to
  /// a freed channel allocates its pages again.
  void release_if_refilled();

 private:
  Extent allocate_ring(std::uint64_t capacity);
  std::uint64_t room_needed(std::uint64_t size) const;
  bool fits(std::uint64_t size) const;
  void move_to_new_ring(std::uint64_t capacity);
  std::byte* cursor() const { return ring_.data() + (written_ - ring_start_) % ring_extent_.size; }

  ShmContext& context_;
  Slot& receiver_;
  Extent head_extent_;
  Mapping head_;
  std::uint64_t rings_made_ = 0;
  Extent ring_extent_;
  Mapping ring_;
  /// Positions in the stream of all bytes ever written.
  std::uint64_t ring_start_ = 0;
  std::uint64_t written_ = 0;
  std::uint64_t known_taken_ = 0;
};

class ChannelReader {
 public:
  ChannelReader(ShmContext& context, std::uint64_t offset);

  MemberId sender() const;
  /// The channel that the inbox had before this one, or zero.
  std::uint64_t previous() const;
  std::uint64_t offset() const { return head_extent_.offset; }
  /// Unlinks `older` from the inbox's list, if it is this channel's predecessor.
  bool try_to_skip(const ChannelReader& older);

  /// The position up to which the sender has written.
  std::uint64_t end() const;
  /// The next message before such a position.
  std::optional<std::pair<Topic, Packet>> try_read(std::uint64_t written);
  /// Frees the memory, once the sender has gone. `unlist` takes the channel off the inbox's list.
  void release(FunctionRef<void()> unlist);

 private:
  void follow_jumps(std::uint64_t written);
  const std::byte* cursor() const { return ring_.data() + (taken_ - ring_start_) % ring_extent_.size; }

  ShmContext& context_;
  Extent head_extent_;
  Mapping head_;
  Extent ring_extent_;
  Mapping ring_;
  std::uint64_t ring_start_ = 0;
  std::uint64_t taken_ = 0;
};

}  // namespace fanfold::detail
