// Computes a counter's total from the encrypted changes that Redis has put in order.
#pragma once

#include <vector>

#include "transport/redis/session.hpp"

namespace fanfold::detail {

/// Redis cannot add numbers that it cannot read. It appends each change to a log and returns the log, and the
/// caller applies the changes. A checkpoint replaces the start of the log, which keeps the log short.
class CounterLog {
 public:
  struct Change {
    enum class Kind : std::uint32_t { add, set };

    Kind kind = Kind::add;
    MemberId member = 0;
    /// Counts the member's changes from 1, so that a change that is doubled or missing shows.
    std::uint64_t number = 0;
    std::int64_t amount = 0;
  };
  static constexpr std::size_t encrypted_change_size = FrameCipher::overhead + sizeof(Change);

  static std::string encrypted(const Session& session, std::int64_t cell_store, const Change& change);

  /// `stored` is what job.lua's `count` returns. Throws `EngineLost` if it fails authentication.
  CounterLog(const Session& session, std::int64_t cell_store, const Reply& stored);

  /// How many changes the counter has had.
  std::uint64_t length() const { return length_; }
  std::int64_t total() const { return total_; }
  /// The total just after a member's latest change, or nothing if that change would have overflowed. Throws
  /// `EngineLost` if `change` is not its member's latest.
  std::optional<std::int64_t> result_of(const Change& change) const;
  /// A checkpoint that replaces the first `length()` changes.
  std::string encrypted_checkpoint() const;

 private:
  /// The outcome of a member's latest change. It is kept because a repeated call may find that its change is
  /// already part of a checkpoint.
  struct Outcome {
    std::uint64_t number = 0;
    std::int64_t total = 0;
    std::uint32_t has_overflowed = 0;
    MemberId member = 0;
  };

  void apply(const Change& change);
  std::string aad_of_checkpoint() const;

  const Session& session_;
  std::int64_t cell_store_;
  std::uint64_t length_;
  std::int64_t total_ = 0;
  /// By ascending member.
  std::vector<Outcome> outcomes_;
};

}  // namespace fanfold::detail
