#pragma once

#include "base/deadline.hpp"
#include "fanfold/group_options.hpp"

namespace fanfold::detail {

class ShmCollectives;

/// What a team can do faster than by messages. All its members make the same calls within a step. Each throws
/// `StepFailure` as `Team::await` does.
class NativeCollectives {
 public:
  virtual ~NativeCollectives() = default;

  /// Each member reads every other's note, so larger teams are left to trees of messages.
  static constexpr std::size_t max_members = 256;
  static constexpr std::size_t eager_capacity = 4096;

  /// Posts a note of two parts, and gives every other position's, valid until the next call.
  virtual std::span<const ByteView> eager_allgather(ByteView head, ByteView content, Deadline& deadline) = 0;

  /// Null unless the members share memory.
  virtual ShmCollectives* as_shm() { return nullptr; }
};

/// Those for large arrays.
class ShmCollectives : public NativeCollectives {
 public:
  ShmCollectives* as_shm() final { return this; }

  /// Bytes that one member puts on a lane, and any others take off. Each position has a lane.
  struct Outgoing {
    std::size_t copy_buffer = 0;
    ByteView bytes;
  };
  struct Incoming {
    std::size_t copy_buffer = 0;
    std::span<std::byte> bytes;
    /// If set, this member has the bytes itself, and they need no lane.
    const std::byte* own = nullptr;
  };
  /// `longest` is the most bytes that any member puts on one lane.
  virtual void stream(std::span<const Outgoing> outgoing, std::span<const Incoming> incoming,
                      std::size_t longest, Deadline& deadline) = 0;
  /// The same, where the root alone fills the lanes of all others, and each takes from its own. `origin` is
  /// where the root has those bytes.
  virtual void scatter(std::size_t root, std::span<const Outgoing> outgoing, const Incoming& incoming,
                       std::uintptr_t origin, std::size_t longest, Deadline& deadline) = 0;

  struct Reduction {
    Op op = Op::sum;
    DType dtype = DType::float64;
    /// Of each position. They shape the tree.
    std::span<const int> ranks;
    ByteView input;
    /// Null if this member wants no result. It may be the input.
    std::byte* output = nullptr;
  };
  virtual void reduce(const Reduction& reduction, Deadline& deadline) = 0;
};

}  // namespace fanfold::detail
