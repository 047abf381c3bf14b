// Shared state that members use without a collective call: `Board` holds each member's latest value, and
// `Counter` is an atomic integer.
#pragma once

#include "fanfold/exchange.hpp"

namespace fanfold {

template <class T>
struct Entry {
  Member owner;
  /// 1, 2, ... for each owner.
  std::uint64_t version = 0;
  T value;
};

namespace detail {

class BoardCore;
class CounterCore;

/// A parameter that names members, in braces or in a container. Empty braces stand for all others.
struct MemberList {
  MemberList() = default;
  MemberList(std::initializer_list<Who> members) : listed(members) {}  // NOLINT(*-explicit-*)
  template <std::ranges::common_range Members>
  requires std::is_convertible_v<std::ranges::range_value_t<Members>, Who> MemberList(
      const Members& members)  // NOLINT(*-explicit-*)
      : listed(std::in_place, members.begin(), members.end()) {}

  std::optional<std::vector<Who>> listed;
};

class ErasedBoard {
 public:
  explicit ErasedBoard(std::shared_ptr<BoardCore> core) : core_(std::move(core)) {}

  std::uint64_t publish(const Value& value) const;
  std::optional<Entry<Value>> read(Who owner) const;
  std::vector<Entry<Value>> fresh() const;
  Entry<Value> wait(Who owner, std::uint64_t newer_than, WaitOptions options) const;
  void wait_until(const std::function<bool(const Value&)>& satisfies,
                  const std::optional<std::vector<Who>>& owners, WaitOptions options) const;
  void remove() const;

 private:
  std::shared_ptr<BoardCore> core_;
};

}  // namespace detail

/// Each member's latest value. A read never waits for the owner, and never returns a partly written value.
template <class T>
class Board {
 public:
  explicit Board(detail::ErasedBoard board) : board_(std::move(board)) {}

  /// Returns this member's next version: 1, 2, ...
  std::uint64_t publish(const T& value) const { return board_.publish(detail::lend(value)); }

  /// The member's latest entry. It stays readable after the member has died or left.
  std::optional<Entry<T>> read(Who member) const {
    std::optional<Entry<Value>> entry = board_.read(member);
    return entry ? std::optional(typed(std::move(*entry))) : std::nullopt;
  }

  /// The entries that others have published since this member last asked.
  std::vector<Entry<T>> fresh() const {
    std::vector<Entry<T>> entries;
    for (Entry<Value>& entry : board_.fresh()) entries.push_back(typed(std::move(entry)));
    return entries;
  }

  /// Waits for an entry with a version above `newer_than`. Throws `PeerLost` if the member dies or leaves
  /// first.
  Entry<T> wait(Who member, std::uint64_t newer_than = 0, WaitOptions options = {}) const {
    return typed(board_.wait(member, newer_than, options));
  }

  /// Waits until each of the members, by default all others, has been seen with this value.
  void wait_until(const T& value, const detail::MemberList& members = {}, WaitOptions options = {}) const {
    const auto satisfies = [&value](const Value& seen) { return detail::received<T>(seen) == value; };
    board_.wait_until(satisfies, members.listed, options);
  }

  /// Frees the name and its entries, for every member.
  void remove() const { board_.remove(); }

 private:
  static Entry<T> typed(Entry<Value>&& entry) {
    return {std::move(entry.owner), entry.version, detail::received<T>(entry.value)};
  }

  detail::ErasedBoard board_;
};

/// An integer that all members share, at first zero. Each call is atomic.
class Counter {
 public:
  explicit Counter(std::shared_ptr<detail::CounterCore> core) : core_(std::move(core)) {}

  /// Returns the new total.
  std::int64_t add(std::int64_t amount = 1) const;
  void set(std::int64_t total) const;
  std::int64_t read() const;
  /// Frees the name, for every member.
  void remove() const;

 private:
  std::shared_ptr<detail::CounterCore> core_;
};

}  // namespace fanfold
