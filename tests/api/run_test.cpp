#include <fstream>
#include <iostream>

#include "api/support.hpp"

namespace fanfold {
namespace {

TEST(Run, CollectsInOrderAndSeesTheCallersMemory) {
  const Numbers table = {10, 20, 30};
  const Function look_up = [&table](Index index) { return table[index]; };
  EXPECT_THAT(run(look_up, Indices(3), on(2)).value, ElementsAre(10, 20, 30));
  EXPECT_TRUE(run(look_up, Indices(0), on(1)).value.empty());
  EXPECT_FALSE(run(look_up, Indices(0), Sum{}, on(1)).value);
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
  const TemporaryFolder folder;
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
  const TemporaryFolder folder;
  RunOptions options = on(2);
  options.run_dir = folder / "run";
  options.spot_check = false;  // another function shows which results are stored
  double (*broken)(double, double) = [](double, double) -> double { throw std::runtime_error("no merge"); };
  EXPECT_THAT([&] { run(Function(identity), Indices(2), broken, options); },
              ThrowsMessage<FoldFailed>(HasSubstr("no merge")));
  EXPECT_EQ(run(Function([](Index) { return 100.0; }), Indices(2), &add, options).value, 1);
}

TEST(RunDir, RunsOnlyFailedTasksAgainAndRefusesChanges) {
  const TemporaryFolder folder;
  RunOptions options = on(2);
  options.run_dir = folder / "run";
  options.seed = 1;
  options.spot_check = false;  // another function shows which results are stored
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

}  // namespace
}  // namespace fanfold
