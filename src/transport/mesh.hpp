#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/deadline.hpp"
#include "base/function_ref.hpp"
#include "base/packet.hpp"
#include "base/range.hpp"
#include "fanfold/group_options.hpp"
#include "transport/member_id.hpp"

namespace fanfold::detail {

class CellStore;
class Team;

/// Once it is not `here`, it never changes.
enum class Presence : std::uint8_t { here = 1, left, died, fell_silent, never_came };

struct Identity {
  Role role = Role::worker;
  std::string host;
  std::int64_t process = 0;
  /// An order that does not depend on timing: the first team's ranks, and then newcomers as they came.
  std::uint64_t seniority = 0;
};

/// Messages match by topic. A scope is a team's token, or a number derived from one.
struct Topic {
  std::uint64_t scope = 0;
  std::int64_t tag = 0;

  auto operator<=>(const Topic&) const = default;  // NOLINT(modernize-use-nullptr): a false finding
};

struct Message {
  MemberId from = 0;
  Packet packet;
};

/// The seam between groups and a transport: one member's view of a job in which all are equals. It offers
/// members and messages itself, cells through `CellStore`, and agreement through `Team`.
///
/// Any thread may call. Only `await` and the calls that take a deadline block.
class Mesh {
 public:
  virtual ~Mesh() = default;

  /// Tells this run of the job from every other. Never zero.
  virtual std::uint64_t incarnation() const = 0;
  virtual MemberId me() const = 0;
  virtual Identity identity(MemberId member) const = 0;
  /// What a member sent or published before it went can be read once this says that it has gone.
  virtual Presence presence(MemberId member) const = 0;
  /// Throws `EngineLost` if that is why this member is no longer here.
  virtual void check_engine() const {}
  /// A call fails for want of this member, which may be why the process goes on to fail.
  virtual void record_missed(MemberId /*member*/) {}
  virtual void leave() = 0;
  /// Frees what was kept for talking to a member that has gone. Its messages can still be received.
  virtual void forget(MemberId member) = 0;

  /// Takes a message of any size, which arrives whole and in order even if this member then leaves. False
  /// while the receiver is too far behind. A receiver that waits, for whatever reason, catches up.
  virtual bool try_send(MemberId to, Topic topic, const Packet& packet) = 0;
  /// Waits until what has been sent would outlive this process, or until the deadline.
  virtual void await_delivery(Deadline& /*deadline*/) {}
  /// From one member, or from any.
  virtual std::optional<Message> try_receive(std::optional<MemberId> from, Topic topic) = 0;
  /// Frees the messages of a scope in which this member will receive no more.
  virtual void drop_messages(std::uint64_t scope) noexcept = 0;

  /// Waits until `ready` holds, and returns false at the deadline. It looks again after each message,
  /// departure or change that a cell store expects. Before each sleep it also asks `should_stop`, which may
  /// be slower, and which ends the wait too.
  virtual bool await(FunctionRef<bool()> ready, FunctionRef<bool()> should_stop, Deadline& deadline) = 0;

  /// Finds or makes the cell store of this name.
  virtual std::unique_ptr<CellStore> open_cell_store(const std::string& name) = 0;

  /// An even number above zero that no other team has, for one of up to `size` members.
  virtual std::uint64_t propose_token(std::size_t size) = 0;
  /// Each of the members calls this with the same arguments.
  virtual std::shared_ptr<Team> form_team(std::uint64_t token, std::vector<MemberId> members) = 0;
};

/// Where a process belongs in a job.
struct JoinSpec {
  /// Empty for a private group of one.
  std::string job;
  /// With a size but no rank, the first free one. With neither, or with none free, a newcomer.
  std::optional<unsigned> rank;
  std::optional<unsigned> size;
  /// The last ranks.
  unsigned servers = 0;
  Role role = Role::worker;
  OnLoss on_loss = OnLoss::raise;
  /// How many ranks a launcher started, and holds the places of.
  unsigned launched = 0;
};

struct Admission {
  std::shared_ptr<Mesh> mesh;
  /// The whole job, in rank order.
  std::shared_ptr<Team> team;
};

}  // namespace fanfold::detail
