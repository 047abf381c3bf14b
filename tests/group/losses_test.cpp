// What the survivors see when a member is killed or leaves.
#include <sys/wait.h>

#include <csignal>

#include "group/support.hpp"

namespace fanfold {

struct Fragile {
  bool breaks = false;
};

template <>
struct codec<Fragile> {
  static Value encode(Fragile fragile) {
    if (fragile.breaks) throw std::runtime_error("it broke");
    return {};
  }
  static Fragile decode(const Value& /*value*/) { return {}; }
};

namespace {

using testing::ElementsAre;
using Losses = OnEachRoute;
RUN_ON_EACH_ROUTE(Losses);

/// One member is a process that is killed after its last calls, and the survivors are threads.
void run_with_victim(const JoinOptions& job, int victim, const std::function<void(Group&)>& last_calls,
                     const std::function<void(Group&)>& survivor) {
  const pid_t process = ::fork();
  ASSERT_GE(process, 0);
  if (process == 0) {
    try {
      Group group = join(with_rank(job, victim));
      last_calls(group);
      std::raise(SIGKILL);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "the victim threw: %s\n", error.what());
    }
    std::_Exit(1);
  }
  for_each_at_once(static_cast<int>(*job.size), [&](int rank) {
    if (rank == victim) return;
    Group group = join(with_rank(job, rank));
    survivor(group);
  });
  int status = 0;
  ASSERT_EQ(::waitpid(process, &status, 0), process);
  EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

std::vector<int> ranks_lost_in(const std::function<void()>& call) {
  try {
    call();
  } catch (const PeerLost& loss) {
    return ranks_of(loss.members());
  }
  return {};
}

TEST_P(Losses, SurvivorsLearnWhoDiedAndRegroup) {
  const auto survivor = [](Group& group) {
    const Member me = group.me();
    const int old_rank = group.rank();
    EXPECT_THAT(ranks_lost_in([&] { group.allreduce(1); }), ElementsAre(1));
    EXPECT_THAT(ranks_lost_in([&] { group.barrier(); }), ElementsAre(1));
    EXPECT_THAT(ranks_lost_in([&] { group.recv<int>(1); }), ElementsAre(1));
    EXPECT_THAT(ranks_lost_in([&] { group.send(0, 1); }), ElementsAre(1));
    group.regroup();
    EXPECT_EQ(me.rank(), old_rank == 0 ? 0 : old_rank - 1);
    EXPECT_THAT(group.allgather(old_rank), ElementsAre(0, 2, 3));
  };
  run_with_victim(
      new_job(4), 1, [](Group&) {}, survivor);
}

TEST_P(Losses, AShrinkingGroupGoesOnWithAGap) {
  const auto survivor = [](Group& group) {
    std::vector<int> numbers(40'000, 1 << group.rank());
    group.allreduce_into(numbers, numbers);
    EXPECT_TRUE(numbers == std::vector(40'000, 0b11101));
    EXPECT_THAT(group.contributors(), ElementsAre(0, 2, 3, 4));
    EXPECT_THAT(group.allgather(group.rank()), ElementsAre(0, std::nullopt, 2, 3, 4));
    std::vector<int> all(5, -1);
    group.allgather_into(std::array{group.rank()}, all);
    EXPECT_THAT(all, ElementsAre(0, -1, 2, 3, 4));
    EXPECT_EQ(group.scatter(counting(5, 10), {.root = 4}), 10 + group.rank());
    const auto bracket = [](const std::string& a, const std::string& b) { return "(" + a + b + ")"; };
    EXPECT_EQ(group.allreduce(std::to_string(group.rank()), bracket), "((0(23))4)");
    EXPECT_THAT(ranks_lost_in([&] { group.broadcast(0, {.root = 1}); }), ElementsAre(1));
    EXPECT_EQ(group.size(), 5);
    EXPECT_EQ(group.allreduce(1), 4);
  };
  run_with_victim(
      new_job(5, OnLoss::shrink), 1, [](Group&) {}, survivor);
}

TEST_P(Losses, WhatTheDeadSentPublishedAndFlushedRemains) {
  const auto last_calls = [](Group& group) {
    group.send("last message", 1);
    group.board<int>("state").publish(7);
    group.counter("steps").add(3);
    const auto tally = group.tally<int>("sum");
    tally.add(5);
    tally.flush();
  };
  run_with_victim(new_job(2), 0, last_calls, [](Group& group) {
    const auto total = group.tally<int>("sum").watch([](const auto&) {});
    EXPECT_EQ(total.value, 5);
    EXPECT_THAT(ranks_of(total.lost), ElementsAre(0));
    EXPECT_EQ(group.recv<std::string>(0), "last message");
    EXPECT_THAT(ranks_lost_in([&] { group.board<int>("state").wait(0, 1); }), ElementsAre(0));
    const Member dead = group.members()[0];
    group.regroup();
    EXPECT_EQ(group.board<int>("state").read(dead)->value, 7);
    EXPECT_EQ(group.counter("steps").read(), 3);
  });
}

TEST_P(Losses, RegroupAdmitsANewcomerInPlaceOfOneWhoLeft) {
  const JoinOptions job = new_job(2);
  run_members(job, [&job](Group& group) {
    if (group.rank() == 0) return group.send("left", 1);
    EXPECT_EQ(group.recv<std::string>(0), "left");
    EXPECT_THAT(ranks_lost_in([&] { group.barrier(); }), ElementsAre(0));
    const std::jthread newcomer = in_background([&job] {
      Group late = join({.job = job.job, .timeout = timeout});
      EXPECT_EQ(late.rank(), 1);
      EXPECT_EQ(late.broadcast(0), 42);
    });
    wait_until([&group] {
      group.regroup();
      return group.size() == 2;
    });
    group.broadcast(42);
  });
}

TEST_P(Losses, ACodecThatThrowsFailsTheCollectiveForAll) {
  run_members(2, [](Group& group) {
    const Fragile mine{group.rank() == 0};
    const auto expect_failure = [&group](const std::function<void()>& call) {
      EXPECT_THAT(call, throws<std::exception>("it broke"));
      EXPECT_THAT([&] { group.barrier(); }, throws<Mismatch>("it broke"));
      group.regroup();
    };
    expect_failure([&] { group.broadcast(mine); });
    expect_failure([&] { group.scatter(std::vector(2, mine)); });
    expect_failure([&] { group.gather(mine); });
    expect_failure([&] { group.allgather(mine); });
    expect_failure([&] { group.reduce(mine); });
    expect_failure([&] { group.allreduce(mine, [](Fragile first, Fragile) { return first; }); });
  });
}

}  // namespace
}  // namespace fanfold
