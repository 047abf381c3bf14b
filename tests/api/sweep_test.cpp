#include <fstream>

#include "api/support.hpp"

namespace fanfold {
namespace {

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
  const TemporaryFolder parent;
  const std::string folder = parent / "tasks";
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
