#pragma once

#include <functional>
#include <map>
#include <set>

#include "transport/mesh.hpp"

namespace fanfold::detail {

/// One decision for each round, the same on every member that stays. It has no I/O and no clock: calls are
/// events, and what must be sent piles up as orders.
///
/// The first member that is here leads: it collects votes, decides, and tells all. If it dies half way, those
/// who have heard pass its decision to the next leader, and the others vote again. That leader cannot have
/// all votes unless nobody who is here has heard. One who leaves first tells all what it has heard, and the
/// leader then decides the same. This needs what a `Wire` gives: no member is reported gone in error, and
/// none is heard from after that.
///
/// While all are here, votes go up a tree and decisions come down it, which spares the leader. A departure,
/// an urge or a direct vote shows that the tree may be broken, and whatever was on its way is then sent
/// directly.
class Agreement {
 public:
  struct Note {
    enum class Kind : std::uint8_t {
      vote,
      /// A decision that need not wait for votes.
      cancel,
      /// Sent to all.
      decision,
      /// A dead leader's decision, sent to the new one alone.
      relay,
      /// A decision that the sender has acted on, sent to all as it leaves.
      leave_message,
      /// The merged votes of the sender and all below it in the tree.
      subtree_vote,
      /// The first leader's decision on its way down the tree.
      tree_decision,
      /// The sender has relayed all that it knows.
      caught_up,
    };
    Kind kind = Kind::vote;
    std::uint64_t round = 0;
    std::string content;
  };
  struct Order {
    std::vector<MemberId> to;
    Note message;
  };
  struct VoteReducer {
    /// Makes one vote of two. Votes are merged in the members' order, but in any grouping.
    std::function<std::string(const std::string& earlier, const std::string& later)> merge;
    /// Takes all who are here, and their merged votes.
    std::function<std::string(const std::vector<MemberId>& voters, const std::string& vote)> decide;
  };

  Agreement(MemberId me, VoteReducer reducer) : me_(me), reducer_(std::move(reducer)) {}

  /// To be called when the members are known, and after each departure. Notes may come before.
  void update(const std::vector<MemberId>& members, FunctionRef<Presence(MemberId)> presence);
  /// A vote or an urge.
  void propose(Note message);
  /// Sends this member's open votes straight to the leader, in case one between them is stopped.
  void bypass_the_tree();
  void receive(MemberId from, Note message);
  /// Its orders must go out before the news that this member has left.
  void leave();

  /// Null until it is known. Those of the last two rounds are kept.
  const std::string* decision(std::uint64_t round) const;
  std::vector<Order> take_orders() { return std::exchange(orders_, {}); }

 private:
  struct Decision {
    std::string content;
    /// Who was to tell all. Nobody, if that member has gone.
    std::optional<MemberId> announcer;
    /// Whether this member has left the telling to the tree.
    bool is_left_to_tree = false;
  };
  using Votes = std::map<MemberId, std::string>;
  struct Branch {
    std::optional<MemberId> parent;
    /// This member, and then its children.
    std::vector<MemberId> voters;
  };

  /// A member is at most one round behind, unless the round after that was cancelled, which is then the last.
  static constexpr std::size_t decisions_kept = 2;

  static Branch branch_of(MemberId member, const std::vector<MemberId>& members);

  bool leads() const { return !present_.empty() && present_.front() == me_; }
  void route(Note message);
  void send_to_leader(Note message);
  void send_subtree_vote(std::uint64_t round);
  void pass_down(std::uint64_t round, std::string content);
  void stop_trusting_the_tree();
  void learn(std::uint64_t round, Decision decision);
  void lead();
  std::optional<std::string> merged(const Votes& votes, const std::vector<MemberId>& voters) const;
  std::optional<std::string> try_to_decide(std::uint64_t round) const;
  std::string defer_to_leavers(std::uint64_t round, std::string own) const;

  MemberId me_;
  VoteReducer reducer_;
  std::vector<MemberId> present_;
  std::set<MemberId> left_;
  bool has_lost_leader_ = false;
  bool are_all_present_ = false;
  Branch branch_;

  /// This member's, until their round is decided.
  std::vector<Note> proposals_;
  std::map<std::uint64_t, Decision> decisions_;

  /// Apart from `votes_`, because only a vote sent to a new leader says that its sender has heard nothing.
  std::map<std::uint64_t, Votes> subtree_votes_;
  std::map<std::uint64_t, Votes> votes_;
  std::map<std::uint64_t, std::string> cancels_;
  /// They bind only once their sender has left: one that was killed may have reached only some.
  std::map<std::uint64_t, Votes> leave_messages_;
  std::set<MemberId> caught_up_;
  std::vector<Order> orders_;
};

}  // namespace fanfold::detail
