#pragma once

#include <map>
#include <memory>
#include <unordered_set>

#include "base/shared_memory.hpp"
#include "engine/shm/shm_engine.hpp"
#include "map/keeper_process.hpp"
#include "map/slate.hpp"

namespace fanfold::detail {

/// Keeps a pool's runners at full strength: has them started, killed and replaced, and the keeper too.
/// Throws `PoolBroken` when that is hopeless.
class Crew {
 public:
  Crew(PoolSpec spec, PoolSize size, Duration liveness, ShmEngine& engine);

  struct Member {
    Slate& slate() const { return slate_memory.as<Slate>(); }

    Mapping slate_memory;
    unsigned slot = 0;
    bool ready = false;
    /// The jobs whose definitions it has.
    std::unordered_set<JobId> jobs;
    bool doomed = false;
    bool kill_sent = false;
    bool fell_silent = false;
  };

  struct Loss {
    RunnerId runner;
    Whereabouts last;
    /// Completes "its runner ...". None if it fell with the keeper.
    std::optional<std::string> how;
  };

  std::map<RunnerId, Member>& members() { return members_; }
  /// Sends it to each runner, and to those that start later.
  void stock(const Stock& code);
  /// Also of one that has just been lost, whose last messages are still to be handled.
  unsigned slot_of(RunnerId id) const;
  void mark_ready(RunnerId id);
  /// A task has been settled, so the losses so far were not hopeless.
  void note_progress() { keepers_lost_ = 0; }
  void kill(RunnerId id, bool fell_silent = false);
  /// Hears the keeper and fills empty slots. Appends the lost runners, and to `events` their last messages.
  void tend(TimePoint now, std::vector<Event>& events, std::vector<Loss>& losses);
  /// Ends the keeper, with whatever runs under it.
  void disband();

 private:
  void start_keeper();
  void replace_keeper(std::vector<Event>& events, std::vector<Loss>& losses);
  bool keeper_is_stuck(TimePoint now);
  bool start_runner();
  Packet setup_for(unsigned slot) const;
  Loss remove(RunnerId id, std::optional<std::string> how, std::vector<Event>& events);
  Loss bury(const KeeperNews& news, std::vector<Event>& events);

  PoolSpec spec_;
  PoolSize size_;
  Duration liveness_;
  ShmEngine& engine_;
  Packet setup_;
  std::vector<Packet> stock_;

  std::unique_ptr<KeeperProcess> keeper_;
  bool keeper_ready_ = false;
  Duration keeper_silence_{};
  TimePoint last_tended_ = Clock::now();
  unsigned keepers_lost_ = 0;

  std::map<RunnerId, Member> members_;
  /// By slot, the runner that last left it.
  std::vector<RunnerId> last_holders_;
  std::vector<unsigned> empty_slots_;
  std::size_t doomed_ = 0;
  std::size_t failed_starts_ = 0;
};

}  // namespace fanfold::detail
