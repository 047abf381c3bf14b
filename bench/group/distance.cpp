// How long a cache line takes between the cores of two members. A virtual machine's cores may move nearer and
// farther apart within a second, and timings can be compared only at the same distance.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "timing.hpp"

namespace {

constexpr int trips = 50;
constexpr double probing_seconds = 1e-3;

enum class Turn : std::uint8_t { of_rank_0, of_rank_1, over };

std::atomic<Turn>* shared_turn() {
  const char* path = std::getenv("BENCH_DISTANCE_FILE");
  if (path == nullptr) return nullptr;
  const int file = ::open(path, O_RDWR | O_CLOEXEC);
  void* memory = ::mmap(nullptr, sizeof(Turn), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  ::close(file);
  return memory == MAP_FAILED ? nullptr : static_cast<std::atomic<Turn>*>(memory);
}

}  // namespace

/// Ranks 0 and 1 call it together. Seconds on rank 0, and zero on rank 1 or without the file.
extern "C" double distance_between_cores(int rank) {
  static std::atomic<Turn>* const turn = shared_turn();
  if (turn == nullptr) return 0;
  if (rank == 1) {
    for (Turn seen = Turn::of_rank_0; seen != Turn::over;) {
      if (seen = *turn; seen != Turn::of_rank_0) *turn = Turn::of_rank_0;
    }
    return 0;
  }
  const auto hand_over = [](Turn next) {
    for (*turn = next; *turn != Turn::of_rank_0;) {
    }
  };
  hand_over(Turn::of_rank_1);
  std::vector<double> seconds;
  for (const double end = bench::now() + probing_seconds; bench::now() < end || seconds.empty();) {
    const double start = bench::now();
    int done = 0;
    for (; done < trips && (done % 10 != 1 || bench::now() < end); ++done) hand_over(Turn::of_rank_1);
    seconds.push_back((bench::now() - start) / done / 2);
  }
  hand_over(Turn::over);
  return bench::median(seconds);
}
