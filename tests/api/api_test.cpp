#include <fcntl.h>
#include <gmock/gmock.h>
#include <rapidcheck.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <random>
#include <set>
#include <sstream>
#include <thread>

#include "fanfold/fanfold.hpp"

namespace {

struct Named {
  std::string name;
  std::vector<double> numbers;
};

}  // namespace

template <>
struct fanfold::codec<Named> {
  static Value encode(const Named& named) { return List{{named.name, to_value(named.numbers)}}; }
  static Named decode(const Value& value) {
    const std::vector<Value>& parts = value.get<List>().items;
    return {parts.at(0).get<std::string>(), from_value<std::vector<double>>(parts.at(1))};
  }
};

namespace fanfold {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Numbers = std::vector<double>;
/// One type for every lambda, so that `run` is compiled once per fold.
using Function = std::function<double(Index)>;

constexpr double patience_seconds = 60;

class Folder {
 public:
  Folder() {
    if (::mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { std::filesystem::remove_all(path_); }

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "fanfold-test-XXXXXX";
};

/// True for the first process that asks.
bool claim(const std::string& path) {
  const int file = ::open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY, 0600);
  return file >= 0 && ::close(file) == 0;
}

void await_file(const std::string& path) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(patience_seconds);
  while (!std::filesystem::exists(path)) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error(path + " did not appear");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

[[noreturn]] void hang() {
  while (true) ::pause();
}

// Of many magnitudes, so that another order of additions gives other bits.
double draw(Rng& rng) {
  const auto digits = static_cast<double>(rng());
  return std::ldexp(digits, static_cast<int>(rng() % 30) - 80);
}

double sample(Index /*index*/) { return draw(task().rng); }
double identity(Index index) { return static_cast<double>(index); }
double lopsided(double left, double right) { return 0.75 * left - right; }

double fold_by_formula(std::span<const double> numbers, double (*merge)(double, double)) {
  if (numbers.size() == 1) return numbers[0];
  const std::size_t middle = std::bit_floor(numbers.size() - 1);
  return merge(fold_by_formula(numbers.first(middle), merge),
               fold_by_formula(numbers.subspan(middle), merge));
}

double serial_model(std::uint64_t seed, Index count, double (*merge)(double, double)) {
  Numbers numbers;
  for (Index index = 0; index < count; ++index) {
    Rng rng(seed, index);
    numbers.push_back(draw(rng));
  }
  return fold_by_formula(numbers, merge);
}

double add(double left, double right) { return left + right; }

int initializations = 0;

const Task<double(Index)> named_identity("identity", identity);
const Task<double(Index)> has_namesake("has_namesake", identity);
const Task named_merge("lopsided", lopsided);
const Task initialize("initialize", [] { ++initializations; });
const Task<void()> refuse_to_start("refuse_to_start", [] { throw std::runtime_error("no licence"); });
const Task count_initializations("count_initializations", [] { return initializations; });
const Task<double(Index)> troubled("troubled", [](Index index) {
  if (index == 3) throw std::domain_error("three is bad");
  if (index == 5) ::raise(SIGKILL);
  if (index == 7) ::_exit(0);
  return identity(index);
});
const Task rename("rename", [](Named named, const std::string& suffix) {
  named.name += suffix;
  return named;
});
const Task pass_gate("pass_gate", [](const std::string& gate) {
  claim(gate + ".reached");
  await_file(gate);
});
/// Kills its keeper if it is the first to claim the file that its item names.
const Task regicide("regicide", [](const std::string& path) {
  if (!path.empty() && claim(path)) {
    ::kill(::getppid(), SIGKILL);
    hang();
  }
  return draw(task().rng);
});

RunOptions on(std::int64_t workers) { return {.workers = workers, .progress = false}; }

// The run is interrupted while one task hangs, so it stops with a hole at that place.
template <class Fold>
void check_same_bits(const Fold& fold, double (*merge)(double, double), std::mt19937_64& random) {
  const Folder folder;
  const Index count = 1 + random() % 600;
  const std::set<Index> crashes = {random() % count, random() % count, random() % (2 * count)};
  std::optional<Index> hole;
  const Function function = [&](Index index) {
    if (crashes.contains(index) && task().attempt == 0) ::raise(SIGKILL);
    if (index == hole) {
      claim(folder / "hanging");
      hang();
    }
    return sample(index);
  };
  RunOptions options = on(1 + static_cast<std::int64_t>(random() % 4));
  const std::uint64_t seed = options.seed.emplace(random());
  options.run_dir = folder / "run";
  const Index first_count = 1 + random() % count;
  if (random() % 2 == 0) {
    hole = random() % first_count;
    options.on_progress = [&](const Progress&) { return !std::filesystem::exists(folder / "hanging"); };
  }
  const auto first = run(function, Indices(first_count), fold, options);
  RC_ASSERT(first.stop_reason == (hole ? StopReason::interrupted : StopReason::complete));
  if (!hole) RC_ASSERT(*first.value == serial_model(seed, first_count, merge));

  hole.reset();
  options.seed.reset();
  options.workers = 1 + random() % 4;
  options.on_progress = nullptr;
  const auto second = run(function, Indices(count), fold, options);
  RC_ASSERT(second.done == count);
  RC_ASSERT(*second.value == serial_model(seed, count, merge));
}

TEST(SameBits, ForAnyWorkersCrashesAndResumePoint) {
  rc::detail::TestParams parameters = rc::detail::configuration().testParams;
  parameters.maxSuccess = 12;  // each case starts some twenty processes
  const auto result = rc::detail::checkTestable(
      [] {
        std::mt19937_64 random(*rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<std::uint64_t>())));
        random() % 2 == 0 ? check_same_bits(Sum{}, add, random)
                          : check_same_bits(&lopsided, lopsided, random);
      },
      rc::detail::TestMetadata{}, parameters);
  std::ostringstream account;
  rc::detail::printResultMessage(result, account);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << account.str();
}

TEST(SameBits, WhenKeepersAreKilled) {
  const Folder folder;
  std::vector<std::string> items(400);
  for (const Index index : {0, 77, 399}) items[index] = folder / std::to_string(index);
  Pool pool({.workers = 3});
  EXPECT_EQ(pool.run(regicide, items, Sum{}, {.seed = 5}).value, serial_model(5, items.size(), add));
}

TEST(Run, CollectsInOrderAndSeesTheCallersMemory) {
  const Numbers table = {10, 20, 30};
  const Function look_up = [&table](Index index) { return table[index]; };
  EXPECT_THAT(run(look_up, Indices(3), on(2)).value, ElementsAre(10, 20, 30));
  EXPECT_TRUE(run(look_up, Indices(0), on(1)).value.empty());
  EXPECT_FALSE(run(look_up, Indices(0), Sum{}, on(1)).value);
}

template <class Runs>
void check_every_fold(Runs fold_ten) {
  EXPECT_EQ(fold_ten(Sum{}), 45);
  EXPECT_EQ(fold_ten(Min{}), 0);
  EXPECT_EQ(fold_ten(Max{}), 9);
  EXPECT_DOUBLE_EQ(fold_ten(Mean{}).variance, 55.0 / 6);
  EXPECT_THAT(fold_ten(Histogram{2, 0, 9}).counts, ElementsAre(5, 5));
  EXPECT_EQ(fold_ten(named_merge), fold_by_formula(Numbers{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, lopsided));
}

TEST(Run, TakesEveryFold) {
  check_every_fold(
      [](const auto& fold) { return run(Function(identity), Indices(10), fold, on(2)).value.value(); });
}

TEST(Pool, TakesEveryFold) {
  Pool pool({.workers = 2});
  check_every_fold(
      [&](const auto& fold) { return pool.run(named_identity, Indices(10), fold).value.value(); });
}

TEST(Run, AveragesMapsOfVectorsFromPlainStructsAndFailsAnotherShape) {
  struct Point {
    int size;
    int value;
  };
  const auto spread = [](Point point) {
    return std::map<std::string, std::vector<int>>{{"x", std::vector<int>(point.size, point.value)}};
  };
  RunOptions options = on(2);
  options.on_error = OnError::skip;
  const auto done = run(spread, std::vector<Point>{{2, 1}, {3, 9}, {2, 2}}, Mean{}, options);
  EXPECT_THAT(done.value.value().mean.at("x"), ElementsAre(1.5, 1.5));
  EXPECT_THAT(done.failures.at(0).message, testing::ContainsRegex(R"(\(3,\).*\(2,\))"));
}

TEST(Run, DrawsAnEndlessInputOnlyUntilTheTargetIsMet) {
  struct Endless {
    static Indices::Iterator begin() { return {0}; }
    static Indices::Iterator end() { return {~Index{0}}; }
  };
  RunOptions options = on(2);
  options.until_stderr = 0.1;
  const Function alternate = [](Index index) { return identity(index % 2); };
  EXPECT_EQ(run(alternate, Endless{}, Mean{}, options).done, 104U);
}

TEST(Run, FailuresComeWithAllThatSucceeded) {
  try {
    run(Function(troubled), Indices(10), Sum{}, on(2));
    FAIL() << "nothing was thrown";
  } catch (const TasksFailed& failed) {
    EXPECT_THAT(failed.what(), HasSubstr("3 of 10 tasks failed"));
    const auto& done = failed.run<FoldedRun<double, Sum>>();
    EXPECT_EQ(done.value, 30);
    ASSERT_EQ(done.failures.size(), 3U);
    EXPECT_THAT(done.failures[0].message, HasSubstr("three is bad"));
    EXPECT_THAT(done.failures[1].message, HasSubstr("SIGKILL"));
    EXPECT_EQ(done.failures[2].kind, FailureKind::crash);
  }
}

TEST(Run, StopsEarlyWhenHaltedOrHopeless) {
  RunOptions options = on(1);
  const auto summary_of = [&options](const Function& function) {
    try {
      return RunSummary(run(function, Indices(1'000'000'000), Sum{}, options));
    } catch (const TasksFailed& failed) {
      return failed.summary();
    }
  };
  EXPECT_EQ(summary_of([](Index) -> double { throw 1; }).stop_reason, StopReason::halted);
  options.on_error = OnError::halt;
  const RunSummary halted = summary_of(troubled);
  EXPECT_EQ(halted.stop_reason, StopReason::halted);
  EXPECT_EQ(halted.done, 3U);
}

TEST(Run, RetriesWithTheSameSeedAndTimesOut) {
  RunOptions options = on(2);
  options.seed = 1;
  const auto seeds = run(Function([](Index) { return task().seed; }), Indices(3), options).value;
  options.tries = 2;
  options.timeout = 0.5;
  options.on_error = OnError::skip;
  const Function flaky = [](Index index) {
    if (index == 2) hang();
    if (task().attempt == 0) throw std::runtime_error("not yet");
    return task().seed;
  };
  const auto done = run(flaky, Indices(3), options);
  EXPECT_THAT(done.value, ElementsAre(seeds[0], seeds[1], std::nullopt));
  EXPECT_EQ(done.failures.at(0).kind, FailureKind::timeout);
}

TEST(Run, KeepsTheLinesThatATaskPrintedBeforeItsCrash) {
  const Function doomed = [](Index) -> double {
    std::printf("last words\n");
    ::raise(SIGKILL);
    hang();
  };
  RunOptions options = on(1);
  options.on_error = OnError::skip;
  testing::internal::CaptureStdout();
  run(doomed, Indices(1), options);
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "last words\nlast words\nlast words\n");
}

TEST(Run, PrintsOnceWhatABufferedCoutHolds) {
  const Folder folder;
  std::filebuf file;
  file.open(folder / "printed", std::ios::app);
  std::streambuf* const usual = std::cout.rdbuf(&file);
  std::cout << "caller,";
  run(Function([](Index) { return (std::cout << "task,").good(); }), Indices(2), on(1));
  std::cout.rdbuf(usual);
  file.close();
  std::string printed;
  std::ifstream(folder / "printed") >> printed;
  EXPECT_EQ(printed, "caller,task,task,");
}

TEST(Run, AFailedMergeKeepsTheJournal) {
  const Folder folder;
  RunOptions options = on(2);
  options.run_dir = folder / "run";
  double (*broken)(double, double) = [](double, double) -> double { throw std::runtime_error("no merge"); };
  EXPECT_THAT([&] { run(Function(identity), Indices(2), broken, options); },
              ThrowsMessage<FoldFailed>(HasSubstr("no merge")));
  EXPECT_EQ(run(Function([](Index) { return 100.0; }), Indices(2), &add, options).value, 1);
}

TEST(UntilStderr, RepeatsExactlyAlsoWhenResumedWithAnotherTarget) {
  const Folder folder;
  const auto stop_at = [](double target, std::int64_t workers, const std::string& run_dir) {
    RunOptions options = on(workers);
    options.seed = 3;
    options.until_stderr = target;
    options.run_dir = run_dir;
    const Function uniform = [](Index) { return std::ldexp(static_cast<double>(task().rng()), -64); };
    const auto done = run(uniform, Indices(1'000'000), Mean{}, options);
    EXPECT_EQ(done.stop_reason, StopReason::target_reached);
    EXPECT_LE(done.value.value().standard_error, target);
    return std::tuple(done.done, done.value->mean, done.value->variance);
  };
  for (const double target : {0.01, 0.004, 0.02})
    EXPECT_EQ(stop_at(target, 3, folder / "run"), stop_at(target, 1, ""));
}

TEST(UntilStderr, WarnsWhenTheItemsRunOut) {
  RunOptions options = on(1);
  options.until_stderr = 1.0;
  const auto done = run(Function([](Index) { return 0.0; }), Indices(300), Mean{}, options);
  EXPECT_EQ(done.stop_reason, StopReason::complete);
  EXPECT_THAT(done.warnings, ElementsAre(HasSubstr("did not vary")));
}

TEST(RunDir, RunsOnlyFailedTasksAgainAndRefusesChanges) {
  const Folder folder;
  RunOptions options = on(2);
  options.run_dir = folder / "run";
  options.seed = 1;
  const auto sum = [&](Index count) {
    return run(Function([](Index) { return 100.0; }), Indices(count), Sum{}, options).value;
  };
  EXPECT_THROW(run(Function(troubled), Indices(5), Sum{}, options), TasksFailed);
  EXPECT_EQ(sum(5), 107);
  EXPECT_THROW(sum(4), RunMismatch);
  EXPECT_THROW(run(Function(identity), Indices(5), Mean{}, options), RunMismatch);
  options.version = "2";
  EXPECT_THAT([&] { sum(5); }, ThrowsMessage<RunMismatch>(HasSubstr("version")));
  options.force = true;
  EXPECT_EQ(sum(6), 207);
  options.seed = 2;
  EXPECT_THAT([&] { sum(6); }, ThrowsMessage<RunMismatch>(HasSubstr("seed")));
}

TEST(Run, RefusesImpossibleOptions) {
  for (const RunOptions& options : {RunOptions{.workers = 0},
                                    {.threads = -1},
                                    {.until_stderr = 0.1},
                                    {.min_tasks = -1},
                                    {.tries = 0},
                                    {.timeout = 0}})
    EXPECT_THROW(run(Function(identity), Indices(1), Sum{}, options), InvalidInput);
  EXPECT_THROW(run(Function(identity), Indices(Index{1} << 31U), Sum{}, on(1)), InvalidInput);
  EXPECT_THROW(task(), Error);
}

TEST(Pool, OutlivesFailedTasks) {
  Pool pool({.workers = 2});
  EXPECT_THAT([&] { pool.submit(troubled, 3).get(); }, ThrowsMessage<TaskError>(HasSubstr("three is bad")));
  EXPECT_THROW(pool.submit(troubled, 5).get(), TaskCrashed);
  EXPECT_THROW(pool.map(troubled, Indices(5)), TaskError);
  EXPECT_THAT(pool.map(troubled, Indices(3)), ElementsAre(0, 1, 2));
}

TEST(Pool, CarriesLargeValuesByTheirCodecToAFutureThatOutlivesIt) {
  const Named sent{"a", Numbers(300'000, 0.5)};
  const Future<Named> future = Pool({.workers = 1}).submit(rename, sent, "b");
  EXPECT_EQ(future.get().name, "ab");
  EXPECT_TRUE(future.get().numbers == sent.numbers);
}

TEST(Pool, CancelsOnlyWhatHasNotStarted) {
  const Folder folder;
  {
    Pool pool({.workers = 1});
    Future<void> running = pool.submit(pass_gate, folder / "first");
    await_file(folder / "first.reached");
    Future<void> waiting = pool.submit(pass_gate, folder / "second");
    EXPECT_THROW(running.get(0.01), Timeout);
    EXPECT_FALSE(running.cancel());
    EXPECT_TRUE(waiting.cancel());
    EXPECT_THAT([&] { waiting.get(); }, ThrowsMessage<Error>(HasSubstr("cancelled")));
    claim(folder / "first");
    EXPECT_NO_THROW(running.get(patience_seconds));
  }
  EXPECT_FALSE(std::filesystem::exists(folder / "second.reached"));
}

TEST(Pool, ServesSeveralThreads) {
  Pool pool({.workers = 2});
  const auto use = [&pool] {
    for (Index index = 0; index < 100; ++index)
      EXPECT_EQ(pool.submit(named_identity, index).get(patience_seconds), identity(index));
    EXPECT_EQ(pool.run(named_identity, Indices(1000), Sum{}).value, 499'500);
  };
  const std::array threads = {std::jthread(use), std::jthread(use), std::jthread(use)};
}

TEST(Pool, InitializesEachRunnerOnceAndItsReplacementToo) {
  Pool pool({.workers = 1, .initializer = &initialize});
  EXPECT_EQ(pool.submit(count_initializations).get(), 1);
  EXPECT_THROW(pool.submit(troubled, 5).get(), TaskCrashed);
  EXPECT_EQ(pool.submit(count_initializations).get(), 1);

  Pool broken({.workers = 1, .initializer = &refuse_to_start});
  EXPECT_THAT([&] { broken.submit(named_identity, 1).get(); },
              ThrowsMessage<PoolBroken>(HasSubstr("no licence")));
}

TEST(Pool, RefusesATaskThatRunnersCannotFind) {
  Pool pool({.workers = 1});
  const Task<double(Index)> late("late", identity);
  EXPECT_THAT([&] { pool.submit(late, 1); }, ThrowsMessage<InvalidInput>(HasSubstr("namespace scope")));
}

TEST(Pool, RefusesALateTaskWhoseNameRunnersKnowAsAnother) {
  const Task<double(Index)> namesake(has_namesake.name(), sample);
  EXPECT_THAT([&] { Pool({.workers = 1}).submit(namesake, 1); },
              ThrowsMessage<InvalidInput>(HasSubstr("two tasks are named")));
}

// From numpy.random.Philox(key=[seed, index]).random_raw().
TEST(Rng, IsNumPysPhilox) {
  Rng first(42, 0);
  EXPECT_THAT((std::array{first(), first(), first(), first(), first()}),
              ElementsAre(0xd1f8817d4d62880e, 0x307266b65cc8797eU, 0xde1f04e7f084ed03, 0x65034a8e78cd1e59U,
                          0x5e3daa8961c3e3d3U));
  EXPECT_EQ(Rng((1ULL << 63U) + 5, 7)(), 0xed8bded400652ab2);
}

TEST(Sweep, EachKeyHasItsOwnValue) {
  const std::vector<std::string> words{"a", "bb", "cc", "d"};
  const auto length = [](const std::string& word) { return word.size(); };
  const auto join = [](const std::string& left, const std::string& right) { return left + right; };
  const auto joined =
      run([](const std::string& word) { return word; }, words, By{length, join}, {.repeat = 2});
  EXPECT_EQ(joined.value, (decltype(joined.value){{1, "adad"}, {2, "bbccbbcc"}}));

  Pool pool({.workers = 2});
  const auto means =
      pool.run(named_identity, Indices(10), By{[](Index index) { return index % 2 == 0; }, Mean{}});
  EXPECT_EQ(std::pair(means.value.at(true)->mean, means.value.at(false)->mean), std::pair(4.0, 5.0));
}

TEST(Sweep, ATaskHasItsOwnFolderAndDevice) {
  const std::string folder = testing::TempDir() + "fanfold-tasks-" + std::to_string(::getpid());
  ::setenv("CUDA_VISIBLE_DEVICES", "6", 1);
  run([](Index) { std::ofstream("device") << std::getenv("CUDA_VISIBLE_DEVICES"); }, Indices(3),
      {.gpus = 1, .task_dirs = folder});
  int device = 0;
  std::ifstream(folder + "/2/device") >> device;
  EXPECT_EQ(device, 6);
  EXPECT_EQ(std::filesystem::remove_all(folder), 7U);
}

}  // namespace
}  // namespace fanfold

int main(int argc, char** argv) {
  fanfold::init(argc, argv);
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
