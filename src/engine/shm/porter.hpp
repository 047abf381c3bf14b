#pragma once

#include <map>
#include <thread>

#include "engine/shm/door.hpp"

namespace fanfold::detail {

/// A member's native thread, which runs whatever its other threads do. It gives signs of life, answers the
/// door, and tells the job of deaths and silence.
class Porter {
 public:
  Porter(Hall& hall, const Door* door, Duration liveness);
  Porter(const Porter&) = delete;
  Porter& operator=(const Porter&) = delete;
  ~Porter();

 private:
  struct Pulse {
    std::uint32_t beats = 0;
    Duration silence{};
  };

  void run();
  void listen(int descriptor, std::uint64_t key, std::uint32_t events);
  void watch_neighbours();
  void watch(MemberId member);
  void unwatch(const Fd& process);
  bool poll_unwatchable();
  void count_silence();

  Hall& hall_;
  const Door* door_;
  Duration liveness_;
  Fd epoll_;
  Fd stop_;
  /// Pidfds. One is empty if the system would not give it.
  std::map<MemberId, Fd> watched_;
  std::vector<Pulse> pulses_;
  TimePoint last_count_ = Clock::now();
  std::thread thread_;
};

}  // namespace fanfold::detail
