#pragma once

#include <memory>

#include "engine/shm/shm_engine.hpp"
#include "map/crew.hpp"
#include "map/keeper_process.hpp"

namespace fanfold::detail {

/// Keeps a pool's runners at full strength: has them started, killed and replaced, and the keeper too.
/// Throws `PoolBroken` when that is hopeless.
class ProcessCrew final : public Crew {
 public:
  ProcessCrew(PoolSpec spec, PoolSize size, Duration liveness, ShmEngine& engine);

  /// Sends it to each runner, and to those that start later.
  void stock(const Stock& changes);
  unsigned slot_of(RunnerId id) const override;
  void mark_ready(RunnerId id) override;
  void note_progress() override { keepers_lost_ = 0; }
  void kill(RunnerId id, bool fell_silent) override;
  void tend(TimePoint now, std::vector<Event>& events, std::vector<Loss>& losses) override;
  /// Ends the keeper, with whatever runs under it.
  void disband();

 private:
  void start_keeper();
  void replace_keeper(std::vector<Event>& events, std::vector<Loss>& losses);
  bool keeper_is_stuck(TimePoint now);
  bool start_runner();
  void send_stock(RunnerId id, const Stock& changes);
  Packet setup_for(unsigned slot) const;
  Loss remove(RunnerId id, std::optional<std::string> how, std::vector<Event>& events);
  Loss bury(const KeeperNews& news, std::vector<Event>& events);

  PoolSpec spec_;
  PoolSize size_;
  Duration liveness_;
  ShmEngine& engine_;
  Packet setup_;
  Stock stock_;

  std::unique_ptr<KeeperProcess> keeper_;
  bool keeper_ready_ = false;
  Duration keeper_silence_{};
  TimePoint last_tended_ = Clock::now();
  unsigned keepers_lost_ = 0;

  /// By slot, the runner that last left it.
  std::vector<RunnerId> last_holders_;
  std::vector<unsigned> empty_slots_;
  std::size_t doomed_ = 0;
  std::size_t failed_starts_ = 0;
};

}  // namespace fanfold::detail
