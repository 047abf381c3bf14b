#pragma once

#include <optional>
#include <vector>

#include "base/function_ref.hpp"
#include "base/packet.hpp"
#include "transport/member_id.hpp"

namespace fanfold::detail {

/// What a job keeps under one name: a versioned cell for each member, and a total that all share. No call
/// waits for another member's code. One thread at a time may publish, and one may read.
class CellStore {
 public:
  virtual ~CellStore() = default;

  struct Entry {
    std::uint64_t version = 0;
    Packet packet;
  };

  /// Replaces this member's entry, and returns its version: 1, 2, ...
  virtual std::uint64_t publish(const Packet& packet) = 0;
  /// The latest whole entry, which outlives its owner.
  virtual std::optional<Entry> read(MemberId owner) = 0;
  // Where entries lie in shared memory, a large one that is all body can be used without a copy.
  /// Publishes a body of the same size as the last, if `write` makes one from it.
  virtual bool try_update(FunctionRef<bool(ByteView last, std::byte* next)> /*write*/) { return false; }
  /// Shows the latest body, which may change meanwhile. True if it did not, and `inspect` returned true.
  virtual bool try_peek(MemberId /*owner*/, FunctionRef<bool(ByteView)> /*inspect*/) { return false; }

  /// Zero before the first.
  virtual std::uint64_t version(MemberId owner) = 0;
  /// Those who have published or sealed, ascending.
  virtual std::vector<MemberId> owners() = 0;

  /// Says that this member's entry is its last.
  virtual void close() = 0;
  virtual bool is_closed(MemberId owner) = 0;

  /// Makes the next publish end a sleep in `Mesh::await`, as every seal and removal does.
  virtual void expect_change() = 0;

  enum class Property : std::uint8_t { kind, shape };
  /// The first answer that any member proposed.
  virtual std::string set_once(Property property, const std::string& proposal) = 0;

  virtual std::int64_t total() = 0;
  /// The new total. Nothing, and no change, if it would not fit.
  virtual std::optional<std::int64_t> add(std::int64_t amount) = 0;
  virtual void set(std::int64_t total) = 0;

  /// Frees the name and the memory, for every member. What calls return from then on means nothing.
  virtual void remove() = 0;
  virtual bool is_removed() = 0;
};

}  // namespace fanfold::detail
