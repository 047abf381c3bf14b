#include "api/support.hpp"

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

int initializations = 0;

const Task<double(Index)> has_namesake("has_namesake", identity);
const Task initialize("initialize", [] { ++initializations; });
const Task<void()> refuse_to_start("refuse_to_start", [] { throw std::runtime_error("no licence"); });
const Task count_initializations("count_initializations", [] { return initializations; });
const Task rename("rename", [](Named named, const std::string& suffix) {
  named.name += suffix;
  return named;
});
const Task pass_gate("pass_gate", [](const std::string& gate) {
  claim(gate + ".reached");
  await_file(gate);
});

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
  const TemporaryFolder folder;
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
    EXPECT_NO_THROW(running.get(timeout_seconds));
  }
  EXPECT_FALSE(std::filesystem::exists(folder / "second.reached"));
}

TEST(Pool, ServesSeveralThreads) {
  Pool pool({.workers = 2});
  const auto use = [&pool] {
    for (Index index = 0; index < 100; ++index)
      EXPECT_EQ(pool.submit(named_identity, index).get(timeout_seconds), identity(index));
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

}  // namespace
}  // namespace fanfold
