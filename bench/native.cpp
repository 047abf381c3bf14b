// The C++ side of the benchmarks. bench/program_rows.py and bench/scaling_rows.py run it and check its
// output.

#include <algorithm>
#include <chrono>
#include <fanfold/fanfold.hpp>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <limits>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr const char* usage =
    "usage: fanfold_bench calibrate MICROSECONDS\n"
    "       fanfold_bench openmp WORKERS TASKS STEPS FIRST CHUNK\n"
    "       fanfold_bench fanfold WORKERS TASKS STEPS FIRST [RUN_DIR]";

struct Work {
  int workers;
  std::uint64_t tasks;
  std::uint64_t steps;
  std::uint64_t first;
};

struct Average {
  std::uint64_t count;
  double mean;
};

// A congruential generator: each step waits for the last, yet the result has a closed form to check against.
// It is kept out of line so that both sides run the same machine code.
[[gnu::noinline]] double advance(std::uint64_t state, std::uint64_t steps) {
  for (std::uint64_t step = 0; step < steps; ++step)
    state = state * 6364136223846793005U + 1442695040888963407U;
  return static_cast<double>(state >> 11U) * 0x1p-53;
}

template <class Action>
double seconds_taken(Action action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::uint64_t steps_lasting(double microseconds) {
  constexpr std::uint64_t steps = 1'000'000;
  volatile std::uint64_t unknown = steps;
  [[maybe_unused]] volatile double result = 0;
  double fastest = std::numeric_limits<double>::infinity();
  for (int trial = 0; trial < 50; ++trial)
    fastest = std::min(fastest, seconds_taken([&] { result = advance(unknown, unknown); }));
  return static_cast<std::uint64_t>(steps * microseconds * 1e-6 / fastest);
}

std::uint64_t status_bytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);)
    if (line.starts_with(field + ":")) return 1024 * std::stoull(line.substr(field.size() + 1));
  throw std::runtime_error("/proc/self/status has no " + field);
}

Average with_openmp(const Work& work, int chunk) {
  double sum = 0;
  std::uint64_t count = 0;
#pragma omp parallel for num_threads(work.workers) schedule(dynamic, chunk) reduction(+ : sum, count)
  for (std::uint64_t index = 0; index < work.tasks; ++index) {
    sum += advance(work.first + index, work.steps);
    ++count;
  }
  return {count, sum / static_cast<double>(count)};
}

Average with_fanfold(const Work& work, const std::string& run_dir) {
  const auto task = [&work](fanfold::Index index) { return advance(work.first + index, work.steps); };
  const auto run = fanfold::run(task, fanfold::Indices(work.tasks), fanfold::Mean{},
                                {.workers = work.workers, .run_dir = run_dir});
  return {run.value.value().count, run.value.value().mean};
}

void measure(const std::vector<std::string>& words) {
  const Work work{std::stoi(words[1]), std::stoull(words[2]), std::stoull(words[3]), std::stoull(words[4])};
  const std::string setting = words.size() > 5 ? words[5] : "";
  const std::uint64_t idle = status_bytes("VmRSS");
  Average average{};
  const double seconds = seconds_taken([&] {
    average = words[0] == "openmp" ? with_openmp(work, std::stoi(setting)) : with_fanfold(work, setting);
  });
  std::cout << std::setprecision(17) << average.count << ' ' << average.mean << ' ' << seconds << ' '
            << status_bytes("VmHWM") - idle << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 2 && words[0] == "calibrate") {
    std::cout << steps_lasting(std::stod(words[1])) << '\n';
  } else if ((words.size() == 6 && words[0] == "openmp") || (words.size() >= 5 && words[0] == "fanfold")) {
    measure(words);
  } else {
    throw std::invalid_argument(usage);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
