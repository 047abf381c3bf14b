#pragma once

#include <map>
#include <thread>

#include "transport/shm/rendezvous_socket.hpp"

namespace fanfold::detail {

/// A member's native thread, which runs whatever its other threads do. It gives signs of life, answers the
/// rendezvous socket, and tells the job of deaths and silence.
class MonitorThread {
 public:
  MonitorThread(ShmContext& context, const RendezvousSocket* socket, Duration liveness);
  MonitorThread(const MonitorThread&) = delete;
  MonitorThread& operator=(const MonitorThread&) = delete;
  ~MonitorThread();

 private:
  struct LastHeartbeat {
    std::uint32_t heartbeats = 0;
    Duration silence{};
  };

  void run();
  void listen(int descriptor, std::uint64_t key, std::uint32_t events);
  void watch_neighbours();
  void watch(MemberId member);
  void unwatch(const Fd& process);
  bool poll_unwatchable();
  void count_silence();

  ShmContext& context_;
  const RendezvousSocket* socket_;
  Duration liveness_;
  Fd epoll_;
  Fd stop_;
  /// Pidfds. One is empty if the system would not give it.
  std::map<MemberId, Fd> watched_;
  std::vector<LastHeartbeat> last_heartbeats_;
  TimePoint last_count_ = Clock::now();
  std::thread thread_;
};

}  // namespace fanfold::detail
