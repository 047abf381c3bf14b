#pragma once

#include "transport/net/agreement.hpp"
#include "transport/net/rendezvous.hpp"
#include "transport/team.hpp"

namespace fanfold::detail {

/// The first byte of a group's frame.
enum class GroupFrame : std::uint8_t { message, credit, admission, status, probe, step, reform_note };

/// Even, above zero, and not to be drawn again.
std::uint64_t draw_token();

/// What a member knows of a team. It starts with the first news of the team, and serves the others'
/// agreements until all are done with it. It has no I/O: what must be sent piles up as orders.
class TeamRecord {
 public:
  /// What each member tells the others of itself when it changes. They ask for its progress.
  struct Status : MemberProgress {
    std::uint64_t reforms_begun = 0;
    bool left = false;
    bool done = false;
    /// Whether this member has asked for a newer one.
    bool is_awaited = false;
  };
  struct Order {
    std::vector<MemberId> to;
    Packet frame;
  };
  /// A step's decision, other than that it was called off.
  static constexpr std::string_view succeeded = "s";
  static constexpr std::string_view failed = "f";

  TeamRecord(std::uint64_t token, MemberId me, const Rendezvous& rendezvous);
  TeamRecord(const TeamRecord&) = delete;
  TeamRecord& operator=(const TeamRecord&) = delete;

  void set_members(std::vector<MemberId> members);
  void on_departure();
  /// Tells the others what this member has heard decided, before it goes.
  void forward_decisions();
  /// Tells the others, unless this member has gone already.
  void leave();
  void on_frame(MemberId from, GroupFrame kind, PacketReader& in);

  Status& mark(MemberId member) { return statuses_[member]; }
  Presence presence(MemberId member) const;
  void publish_status();
  void probe();
  static std::string reform_vote(std::uint64_t step, bool has_abandoned, Team::Newcomers newcomers);

  /// One who gives up on a reform and leaves may be in the next team without knowing it.
  void copy_leavers_to(TeamRecord& next) const;
  /// Whether nobody will need it again.
  bool is_finished() const;
  std::vector<Order> take_orders();

  /// Written without a lock, at each step.
  std::atomic<std::uint64_t> own_progress{0};
  /// The token of the team that this member has moved on to.
  std::uint64_t successor = 0;
  Agreement steps;
  /// The decision is the next team's group view, or empty if that is this team.
  Agreement reforms;

 private:
  PacketWriter start_frame(GroupFrame kind) const;
  std::vector<MemberId> others() const;
  void send_status(std::vector<MemberId> to);
  std::string decide_reform(const std::vector<MemberId>& voters, const std::string& vote) const;

  std::uint64_t token_;
  MemberId me_;
  const Rendezvous& rendezvous_;
  std::vector<MemberId> members_;
  std::map<MemberId, Status> statuses_;
  std::vector<Order> orders_;
};

}  // namespace fanfold::detail
