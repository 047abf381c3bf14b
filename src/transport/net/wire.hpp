#pragma once

#include "transport/mesh.hpp"

namespace fanfold::detail {

class RemoteTeam;
class NativeCollectives;

/// What an engine for many hosts supplies: members, and ordered frames among them. Groups and pools are built
/// on it once, for all such engines. Any thread may call, and only `leave` and `await_delivery` wait for
/// another member.
class Wire {
 public:
  /// Called one at a time, mostly from the wire's own thread, with no lock held that `send` needs.
  class Listener {
   public:
    /// All members hear of joins in one order, each of its own too. Where members can join late, that holds
    /// for announcements as well.
    virtual void on_joined(MemberId member, ByteView hello) = 0;
    virtual void on_announced(MemberId member, ByteView news) = 0;
    virtual void on_frame(MemberId from, Packet frame) = 0;
    /// The last that is heard of a member. It may be this one, if the others have given it up.
    virtual void on_departed(MemberId member, Presence how) = 0;
    /// A cell store has a change that was expected, a seal or a removal; or a team's notes have come.
    virtual void on_cell_store_change() = 0;
    /// The engine itself has failed, and nothing follows.
    virtual void on_lost(const std::string& reason) = 0;

   protected:
    ~Listener() = default;
  };

  /// Leaves.
  virtual ~Wire() = default;

  /// Tells this run of the job from every other. Never zero.
  virtual std::uint64_t incarnation() const = 0;
  virtual MemberId me() const = 0;

  /// Tells the listener all that has happened so far, and from then on what happens, until `leave`.
  virtual void start(Listener& listener) = 0;
  /// Delivers what has been sent, and goes. Not to be called by the listener.
  virtual void leave() = 0;
  /// As `Mesh::record_missed`.
  virtual void record_missed(MemberId /*member*/) {}

  /// Takes a frame of any size for other members, and is done with its borrowed blobs on return. Each gets it
  /// once, whole and in order. Where members can join late, all get it or none, even if this member dies.
  virtual void send(std::span<const MemberId> to, const Packet& frame) = 0;
  /// Waits until what has been sent would outlive this process, or until the deadline.
  virtual void await_delivery(Deadline& deadline) = 0;
  /// For all members, and those who join later.
  virtual void announce(ByteView news) = 0;

  /// Lets a waiting thread move frames itself for a moment, where that beats waking it. Returns whether
  /// `ready` came to hold.
  virtual bool spin(FunctionRef<bool()> /*ready*/) { return false; }

  virtual std::unique_ptr<CellStore> open_cell_store(const std::string& name) = 0;
  /// Null if the engine has none. Called by each of the team's members, at its own time.
  virtual std::unique_ptr<NativeCollectives> native_collectives_for(RemoteTeam& team);
};

}  // namespace fanfold::detail
