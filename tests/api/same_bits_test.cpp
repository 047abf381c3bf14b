#include <rapidcheck.h>

#include <random>
#include <set>
#include <sstream>

#include "api/support.hpp"

namespace fanfold {
namespace {

double serial_model(std::uint64_t seed, Index count, double (*merge)(double, double)) {
  Numbers numbers;
  for (Index index = 0; index < count; ++index) {
    Rng rng(seed, index);
    numbers.push_back(draw(rng));
  }
  return fold_by_formula(numbers, merge);
}

/// Kills its fork server if it is the first to claim the file that its item names.
const Task regicide("regicide", [](const std::string& path) {
  if (!path.empty() && claim(path)) {
    ::kill(::getppid(), SIGKILL);
    hang();
  }
  return draw(task().rng);
});

// The run is interrupted while one task hangs, so its journal has a gap at that task.
template <class Fold>
void check_same_bits(const Fold& fold, double (*merge)(double, double), std::mt19937_64& random) {
  const TemporaryFolder folder;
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

TEST(SameBits, WhenForkServersAreKilled) {
  const TemporaryFolder folder;
  std::vector<std::string> items(400);
  for (const Index index : {0, 77, 399}) items[index] = folder / std::to_string(index);
  Pool pool({.workers = 3});
  EXPECT_EQ(pool.run(regicide, items, Sum{}, {.seed = 5}).value, serial_model(5, items.size(), add));
}

// From numpy.random.Philox(key=[seed, index]).random_raw().
TEST(Rng, IsNumPysPhilox) {
  Rng first(42, 0);
  EXPECT_THAT((std::array{first(), first(), first(), first(), first()}),
              ElementsAre(0xd1f8817d4d62880e, 0x307266b65cc8797eU, 0xde1f04e7f084ed03, 0x65034a8e78cd1e59U,
                          0x5e3daa8961c3e3d3U));
  EXPECT_EQ(Rng((1ULL << 63U) + 5, 7)(), 0xed8bded400652ab2);
}

}  // namespace
}  // namespace fanfold
