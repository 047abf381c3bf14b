// What a resume compares: the executable, the spot check's result, and input files.
#include <fstream>
#include <iostream>

#include "api/support.hpp"

namespace fanfold {
namespace {

class Resume : public testing::Test {
 protected:
  Resume() { options.run_dir = folder / "run"; }

  /// Each task appends its index to the file `runs`, prints, and returns `value`.
  std::optional<double> sum_of(double value, Index count) {
    const Function task = [&](Index index) {
      std::ofstream(folder / "runs", std::ios::app) << index << '\n';
      std::cout << "out";
      std::cerr << "error";
      return value;
    };
    return run(task, Indices(count), Sum{}, options).value;
  }

  std::vector<Index> take_runs() const {
    std::ifstream file(folder / "runs");
    std::vector<Index> runs{std::istream_iterator<Index>(file), {}};
    std::filesystem::remove(folder / "runs");
    return runs;
  }

  TemporaryFolder folder;
  RunOptions options = on(1);
};

TEST_F(Resume, AChangedCapturedValueIsRefusedUntilItIsForced) {
  EXPECT_EQ(sum_of(1.5, 1), 1.5);
  take_runs();
  EXPECT_THAT([&] { sum_of(2, 2); }, ThrowsMessage<RunMismatch>(HasSubstr("now gives 2 where it gave 1.5")));
  EXPECT_EQ(take_runs(), std::vector<Index>(21, 0));
  options.force = true;
  EXPECT_EQ(sum_of(2, 2), 3.5);
  options.force = false;
  EXPECT_EQ(sum_of(2, 3), 5.5);
  EXPECT_THROW(sum_of(1.5, 3), RunMismatch);
}

TEST_F(Resume, TheSpotCheckRunsOneTaskSilentlyAndCanBeTurnedOff) {
  sum_of(1, 1);
  take_runs();
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  EXPECT_EQ(sum_of(1, 1), 1);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
  EXPECT_THAT(take_runs(), ElementsAre(0));
  options.spot_check = false;
  EXPECT_EQ(sum_of(2, 2), 3);
  EXPECT_THAT(take_runs(), ElementsAre(1));
}

TEST_F(Resume, AChangedDataFileOrVariableIsRefused) {
  const auto sum = [&](const char* data, const char* variable) {
    std::ofstream(folder / "data") << data;
    ::setenv("RESUME_TEST_RATE", variable, 1);
    const Function task = [&](Index) {
      double scale = 0;
      std::ifstream(folder / "data") >> scale;
      return scale * std::stod(std::getenv("RESUME_TEST_RATE"));
    };
    return run(task, Indices(3), &add, options).value;
  };
  EXPECT_EQ(sum("1", "1"), 3);
  EXPECT_THROW(sum("2", "1"), RunMismatch);
  EXPECT_THROW(sum("1", "2"), RunMismatch);
  EXPECT_EQ(sum("1", "1"), 3);
}

// The test starts a changed copy of its own program, which finds the run folder in a variable.
TEST_F(Resume, TheExecutableIsComparedUnlessThereIsAVersion) {
  const char* given = std::getenv("RESUME_TEST_FOLDER");
  const auto resume = [&](const std::string& version) {
    options.run_dir = (given == nullptr ? folder / "run" : given) + version;
    options.version = version;
    return run(Function(identity), Indices(3), Sum{}, options).value;
  };
  EXPECT_EQ(resume("1"), 3);
  if (given != nullptr) {
    EXPECT_THAT([&] { resume(""); }, ThrowsMessage<RunMismatch>(HasSubstr("the executable changed")));
    return;
  }
  EXPECT_EQ(resume(""), 3);
  std::filesystem::copy_file("/proc/self/exe", folder / "changed");
  std::ofstream(folder / "changed", std::ios::app) << 'x';
  const auto run_the_copy = [&] {
    ::setenv("RESUME_TEST_FOLDER", (folder / "run").c_str(), 1);
    ::execl((folder / "changed").c_str(), "changed", "--gtest_filter=Resume.TheExecutable*", nullptr);
  };
  EXPECT_EXIT(run_the_copy(), testing::ExitedWithCode(0), "");
}

TEST_F(Resume, AFolderOfFormatOneGivesTheBitsOfAFreshRun) {
  std::filesystem::copy(FANFOLD_FORMAT_1_FOLDER, options.run_dir, std::filesystem::copy_options::recursive);
  const Function task = [&](Index index) {
    std::ofstream(folder / "runs", std::ios::app) << index << '\n';
    return sample(index);
  };
  const auto resumed = run(task, Indices(40), Mean{}, options).value.value();
  EXPECT_THAT(take_runs(), testing::AllOf(testing::SizeIs(20), testing::Each(testing::Ge(20))));
  const auto fresh = run(task, Indices(40), Mean{}, {.seed = 3, .progress = false}).value.value();
  EXPECT_EQ(resumed.mean, fresh.mean);
  EXPECT_EQ(resumed.variance, fresh.variance);
}

TEST_F(Resume, ASecondRunOnTheSameTaskFoldersIsRefused) {
  options.task_dirs = folder / "tasks";
  RunOptions second = on(1);
  second.task_dirs = options.task_dirs;
  options.on_progress = [&](const Progress&) {
    EXPECT_THAT([&] { run(Function(identity), Indices(1), Sum{}, second); },
                ThrowsMessage<InvalidInput>(HasSubstr("is in use")));
    return false;
  };
  EXPECT_EQ(run(Function([](Index) -> double { hang(); }), Indices(1), Sum{}, options).stop_reason,
            StopReason::interrupted);
}

}  // namespace
}  // namespace fanfold
