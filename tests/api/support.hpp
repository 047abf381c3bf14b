// Tasks and helpers that the tests of the C++ interface share.
#pragma once

#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <csignal>
#include <filesystem>
#include <thread>

#include "fanfold/fanfold.hpp"
#include "temporary_folder.hpp"

namespace fanfold {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Numbers = std::vector<double>;
/// One type for every lambda, so that `run` is compiled once per fold.
using Function = std::function<double(Index)>;

inline constexpr double timeout_seconds = 60;

/// True for the first process that asks.
inline bool claim(const std::string& path) {
  const int file = ::open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY, 0600);
  return file >= 0 && ::close(file) == 0;
}

inline void await_file(const std::string& path) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(timeout_seconds);
  while (!std::filesystem::exists(path)) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error(path + " did not appear");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

[[noreturn]] inline void hang() {
  while (true) ::pause();
}

// Of many magnitudes, so that another order of additions gives other bits.
inline double draw(Rng& rng) {
  const auto digits = static_cast<double>(rng());
  return std::ldexp(digits, static_cast<int>(rng() % 30) - 80);
}

inline double sample(Index /*index*/) { return draw(task().rng); }
inline double identity(Index index) { return static_cast<double>(index); }
inline double lopsided(double left, double right) { return 0.75 * left - right; }

inline double fold_by_formula(std::span<const double> numbers, double (*merge)(double, double)) {
  if (numbers.size() == 1) return numbers[0];
  const std::size_t middle = std::bit_floor(numbers.size() - 1);
  return merge(fold_by_formula(numbers.first(middle), merge),
               fold_by_formula(numbers.subspan(middle), merge));
}

inline double add(double left, double right) { return left + right; }

inline const Task<double(Index)> named_identity("identity", identity);
inline const Task<double(Index)> troubled("troubled", [](Index index) {
  if (index == 3) throw std::domain_error("three is bad");
  if (index == 5) ::raise(SIGKILL);
  if (index == 7) ::_exit(0);
  return identity(index);
});

inline RunOptions on(std::int64_t workers) { return {.workers = workers, .progress = false}; }

}  // namespace fanfold
