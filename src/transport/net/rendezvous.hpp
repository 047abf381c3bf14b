#pragma once

#include <map>

#include "transport/mesh.hpp"

namespace fanfold::detail {

/// Who is in a job, and who forms its first team. Every member feeds it the same history, and so comes to the
/// same answers with no further talk.
class Rendezvous {
 public:
  /// What a process says when it joins.
  static Bytes hello(const JoinSpec& spec);
  /// The same, on behalf of another.
  static Bytes hello(const JoinSpec& spec, const Identity& identity);
  /// News for `Wire::announce`.
  static Bytes absence(unsigned rank, Role role);
  static Bytes admission();

  void on_joined(MemberId member, ByteView hello);
  void on_announced(MemberId member, ByteView news);
  void on_departed(MemberId member, Presence how);

  bool knows(MemberId member) const { return members_.contains(member); }
  Identity identity(MemberId member) const { return members_.at(member).identity; }
  Presence presence(MemberId member) const { return members_.at(member).presence; }

  /// Empty until each rank has come.
  const std::vector<MemberId>& first_members() const { return first_members_; }
  std::vector<unsigned> missing_ranks() const;
  bool is_newcomer(MemberId member) const { return members_.at(member).is_newcomer; }
  bool is_admitted(MemberId member) const { return members_.at(member).is_admitted; }
  /// Whether it got the rank that it asked for, or any.
  bool has_rank(MemberId member) const { return members_.at(member).has_rank; }
  /// Those that are here, whether admitted or not.
  std::vector<MemberId> newcomers() const;
  /// Whether the first team has formed, and nobody is left to admit a newcomer.
  bool has_ended() const;
  unsigned size() const { return static_cast<unsigned>(claims_.size()); }

  /// Whether a process with this place can join now. False if it must wait for this job to end, and throws if
  /// it never can.
  bool has_room_for(const JoinSpec& spec) const;

 private:
  struct Known {
    Identity identity;
    Presence presence = Presence::here;
    bool has_rank = false;
    bool is_newcomer = false;
    bool is_admitted = false;
  };

  bool is_free(unsigned rank) const;
  void claim(unsigned rank, MemberId member);

  std::map<MemberId, Known> members_;
  bool is_for_pool_ = false;
  OnLoss on_loss_ = OnLoss::raise;
  std::vector<std::optional<MemberId>> claims_;
  std::vector<MemberId> first_members_;
};

/// The first byte of a hello. One job serves a group or a pool, not both.
enum class Purpose : std::uint8_t { group = 'g', pool = 'p' };

}  // namespace fanfold::detail
