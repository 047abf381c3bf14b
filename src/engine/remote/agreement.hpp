#pragma once

#include <functional>
#include <map>
#include <set>

#include "engine/mesh.hpp"

namespace fanfold::detail {

/// One decision for each round, the same on every member that stays. It has no I/O and no clock: calls are
/// events, and what must be sent piles up as orders.
///
/// The first member that is here leads: it collects votes, decides, and tells all. If it dies half way, those
/// who have heard pass its decision to the next leader, and the others vote again. That leader cannot have
/// all votes unless nobody who is here has heard. One who leaves first tells all what it has heard, and the
/// leader then decides the same. This needs what a `Wire` gives: no member is reported gone in error, and
/// none is heard from after that.
class Agreement {
 public:
  struct Note {
    enum class Kind : std::uint8_t {
      vote,
      /// A decision that need not wait for votes.
      urge,
      /// Sent to all.
      decision,
      /// A dead leader's decision, sent to the new one alone.
      relay,
      /// A decision that the sender has acted on, sent to all as it leaves.
      farewell,
      /// The sender has relayed all that it knows.
      caught_up,
    };
    Kind kind = Kind::vote;
    std::uint64_t round = 0;
    std::string content;
  };
  struct Order {
    std::vector<MemberId> to;
    Note note;
  };
  /// Makes a decision from the votes of all who are here, in the members' order.
  using Judge = std::function<std::string(const std::vector<std::pair<MemberId, std::string>>& votes)>;

  Agreement(MemberId me, Judge judge) : me_(me), judge_(std::move(judge)) {}

  /// To be called when the members are known, and after each departure. Notes may come before.
  void update(const std::vector<MemberId>& members, FunctionRef<Presence(MemberId)> presence);
  /// A vote or an urge.
  void propose(Note note);
  void receive(MemberId from, Note note);
  /// Its orders must go out before the news that this member has left.
  void leave();

  /// Null until it is known. Those of the last two rounds are kept.
  const std::string* decision(std::uint64_t round) const;
  std::vector<Order> take_orders() { return std::exchange(orders_, {}); }

 private:
  struct Decision {
    std::string content;
    /// Who was to tell all. Nobody, if that member has gone.
    std::optional<MemberId> teller;
  };

  bool leads() const { return !here_.empty() && here_.front() == me_; }
  void send_to_leader(Note note);
  void learn(std::uint64_t round, Decision decision);
  void lead();
  std::optional<std::string> try_to_decide(std::uint64_t round) const;
  std::string defer_to_leavers(std::uint64_t round, std::string own) const;

  MemberId me_;
  Judge judge_;
  std::vector<MemberId> here_;
  std::set<MemberId> left_;
  bool a_leader_went_ = false;

  /// This member's, until their round is decided.
  std::vector<Note> proposals_;
  std::map<std::uint64_t, Decision> decisions_;

  std::map<std::uint64_t, std::map<MemberId, std::string>> votes_;
  std::map<std::uint64_t, std::string> urges_;
  /// They bind only once their sender has left: one that was killed may have reached only some.
  std::map<std::uint64_t, std::map<MemberId, std::string>> farewells_;
  std::set<MemberId> caught_up_;
  std::vector<Order> orders_;
};

}  // namespace fanfold::detail
