// A thread that calls a function periodically.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "base/clock.hpp"
#include "os/process.hpp"

namespace fanfold::detail {

/// Calls `tick` once a period on a thread of its own, until it is destroyed.
class Ticker {
 public:
  Ticker(const char* name, Duration period, std::function<void()> tick)
      : thread_(start_thread(name, [this, period, tick = std::move(tick)] {
          std::unique_lock lock(mutex_);
          while (!stop_.wait_for(lock, period, [this] { return stopping_; })) tick();
        })) {}
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;
  ~Ticker() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    stop_.notify_one();
    thread_.join();
  }

 private:
  std::mutex mutex_;
  std::condition_variable stop_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace fanfold::detail
