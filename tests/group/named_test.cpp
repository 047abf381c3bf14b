// Boards, counters and tallies.
#include "group/support.hpp"

namespace fanfold {
namespace {

using testing::ElementsAre;

TEST(Boards, AReaderGetsEachOwnersLatestEntry) {
  run_members(3, [](Group& group) {
    const auto board = group.board<std::string>("news");
    EXPECT_FALSE(board.read(group.me()));
    EXPECT_EQ(board.publish("old"), 1U);
    EXPECT_EQ(board.publish("from " + std::to_string(group.rank())), 2U);
    const int next = (group.rank() + 1) % 3;
    const Entry<std::string> entry = board.wait(next, 1);
    EXPECT_EQ(entry.owner, group.members()[next]);
    EXPECT_EQ(entry.version, 2U);
    EXPECT_EQ(entry.value, "from " + std::to_string(next));
    group.barrier();

    std::vector<int> owners;
    for (const auto& each : board.fresh()) owners.push_back(each.owner.rank());
    EXPECT_THAT(owners, testing::UnorderedElementsAre(next, (next + 1) % 3));
    EXPECT_TRUE(board.fresh().empty());
    EXPECT_THAT([&] { board.wait(next, 2, {.timeout = briefly}); }, throws<Timeout>("news"));
    EXPECT_THAT([&] { group.board<int>("news").read(next); }, throws<Mismatch>("another type"));
    group.barrier();
  });
}

TEST(Boards, WaitUntilTakesMembersInAnyForm) {
  run_members(3, [](Group& group) {
    const auto board = group.board<int>("phase");
    board.publish(group.rank() == 2 ? 0 : 1);
    board.wait_until(1, {0, group.members()[1]});
    board.wait_until(1, {1});
    board.wait_until(0, std::vector{2});
    board.wait_until(7, group.servers());
    EXPECT_THAT([&] { board.wait_until(1, group.workers(), {.timeout = 0}); }, throws<Timeout>("rank 2"));
    EXPECT_THAT([&] { board.wait_until(7, {}, {.timeout = 0}); }, throws<Timeout>("ranks"));
    group.barrier();
    board.publish(2);
    board.wait_until(2);
  });
}

TEST(Counters, EveryAddGetsATotalOfItsOwn) {
  run_members(4, [](Group& group) {
    const Counter counter = group.counter("tickets");
    std::vector<std::int64_t> tickets(500);
    for (std::int64_t& ticket : tickets) ticket = counter.add();
    tickets = group.allreduce(tickets, Op::concat);
    std::ranges::sort(tickets);
    EXPECT_TRUE(tickets == counting<std::int64_t>(2000, 1));
    EXPECT_EQ(counter.read(), 2000);
  });
}

TEST(Counters, AnAddThatWouldOverflowChangesNothing) {
  Group group = join();
  const Counter counter = group.counter("large");
  counter.set(INT64_MAX - 1);
  EXPECT_THROW(counter.add(2), Error);
  EXPECT_EQ(counter.add(-1), INT64_MAX - 2);
}

TEST(Names, RemovingOneFreesItForAll) {
  run_members(2, [](Group& group) {
    const auto board = group.board<int>("name");
    const Counter counter = group.counter("name");
    const auto tally = group.tally<int>("name");
    board.publish(1);
    counter.add();
    tally.add(1);
    group.barrier();
    if (group.rank() == 0) {
      board.remove();
      counter.remove();
      tally.remove();
    }
    group.barrier();
    EXPECT_THAT([&] { board.read(0); }, throws<Error>("removed"));
    EXPECT_THAT([&] { counter.read(); }, throws<Error>("removed"));
    EXPECT_THAT([&] { tally.read(); }, throws<Error>("removed"));
    EXPECT_FALSE(group.board<int>("name").read(0));
    EXPECT_EQ(group.counter("name").read(), 0);
    EXPECT_FALSE(group.tally<double>("name", Max()).read().value);
  });
}

/// The final total when each member adds its rank's values.
template <class T, class Fold>
auto total_of(Group& group, const std::string& name, Fold fold, const std::vector<std::vector<T>>& by_rank) {
  const auto tally = group.tally<T>(name, fold);
  for (const T& value : by_rank[group.rank()]) tally.add(value);
  return tally.watch([](const auto&) {}).value.value();
}

TEST(Tallies, EachFoldGivesItsOwnTypeOfTotal) {
  run_members(3, [](Group& group) {
    const std::vector<std::vector<std::int8_t>> small{{100, 120}, {}, {80}};
    EXPECT_EQ(total_of(group, "sum", Sum(), small), 300);
    EXPECT_EQ(total_of(group, "min", Min(), small), 80);
    const MeanValue<std::int8_t> mean = total_of(group, "mean", Mean(), small);
    EXPECT_EQ(mean.count, 3U);
    EXPECT_DOUBLE_EQ(mean.mean, 100);
    EXPECT_DOUBLE_EQ(mean.variance, 400);

    const std::vector<std::vector<std::vector<float>>> rows{{{0.5, 9}}, {{1.5, -1}}, {{2, 0.25}}};
    EXPECT_THAT(total_of(group, "max", Max(), rows), ElementsAre(2.0, 9.0));
    const HistogramValue histogram =
        total_of(group, "histogram", Histogram{.bins = 2, .lo = 0, .hi = 2}, rows);
    EXPECT_THAT(histogram.counts, ElementsAre(2, 2));
    EXPECT_EQ(std::tuple(histogram.underflow, histogram.overflow), std::tuple(1, 1));

    using Named = std::map<std::string, double>;
    const std::vector<std::vector<Named>> named(3, {{{"x", 1}, {"y", 0.5}}});
    EXPECT_EQ(total_of(group, "named", Sum(), named), (Named{{"x", 3}, {"y", 1.5}}));
  });
}

TEST(Tallies, AddsShowWithoutAFlushAndLeavingEndsAWatch) {
  run_members(2, [](Group& group) {
    const auto tally = group.tally<int>("hits");
    tally.add(1 + group.rank());
    if (group.rank() == 1) {
      tally.add(group.recv<int>(0));
      return;
    }
    wait_until([&] { return tally.read().value == 3; });
    EXPECT_THAT([&] { tally.watch([](const auto&) {}, {.timeout = briefly}); }, throws<Timeout>("rank 1"));
    std::vector<Tally<int>::Total> shown;
    const auto show = [&](const Tally<int>::Total& total) {
      if (shown.empty()) group.send(10, 1);
      shown.push_back(total);
    };
    const auto last = tally.watch(show, {.interval = briefly});
    EXPECT_THAT(ranks_of(shown.front().active), ElementsAre(1));
    EXPECT_FALSE(shown.front().final);
    EXPECT_TRUE(shown.back().final && last.final && last.lost.empty());
    EXPECT_EQ(last.value, 13);
    EXPECT_EQ(last.adds, 3U);
  });
}

TEST(Tallies, AMemberWhoseGroupIsUnwoundByAnExceptionIsLost) {
  const JoinOptions job = new_job(3);
  for_each_at_once(3, [&job](int rank) {
    const auto take_part = [&] {
      Group group = join(with_rank(job, rank));
      const auto tally = group.tally<int>("hits");
      tally.add(1);
      if (rank == 2) tally.close();
      if (rank > 0) throw std::domain_error("the solver diverged");
      const auto last = tally.watch([](const auto&) {}, {.interval = briefly});
      EXPECT_EQ(last.value, 3);
      EXPECT_THAT(ranks_of(last.lost), ElementsAre(1));
    };
    if (rank == 0) return take_part();
    EXPECT_THROW(take_part(), std::domain_error);
  });
}

TEST(Tallies, WhatDoesNotFitIsRefusedAndLeavesTheTotal) {
  Group group = join();
  const auto tally = group.tally<std::vector<int>>("rows");
  tally.add({1, 2});
  EXPECT_THAT(([&] { tally.add({1, 2, 3}); }), throws<Mismatch>("rows"));
  EXPECT_THAT([&] { group.tally<int>("rows", Min()); }, throws<Mismatch>("fold"));
  EXPECT_THAT([&] { group.tally<int>("bins", Histogram()); }, throws<InvalidInput>("bin"));
  tally.close();
  EXPECT_THAT(([&] { tally.add({1, 2}); }), throws<Error>("closed"));
  EXPECT_THAT(*tally.read().value, ElementsAre(1, 2));
}

}  // namespace
}  // namespace fanfold
