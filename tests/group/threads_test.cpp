// Several threads of one member.
#include <fstream>
#include <future>

#include "group/support.hpp"

namespace fanfold {
namespace {

using Threads = OnEachRoute;
RUN_ON_EACH_ROUTE(Threads);

constexpr int turns = 150;

void publish_and_read(Group& group) {
  const auto board = group.board<std::vector<int>>("rows");
  std::vector<std::uint64_t> seen(group.size());
  for (int turn = 0; turn < turns; ++turn) {
    // The length tells the content, and crosses the size at which a value needs memory of its own.
    const int length = turn % 3 == 0 ? 20 * turn : turn % 50;
    board.publish(std::vector(length, length));
    board.fresh();
    const int owner = turn % group.size();
    const Entry<std::vector<int>> entry = board.wait(owner);
    EXPECT_TRUE(entry.value == std::vector(entry.value.size(), static_cast<int>(entry.value.size())));
    EXPECT_GE(entry.version, std::exchange(seen[owner], entry.version));
  }
}

void add_and_read(Group& group) {
  for (int turn = 0; turn < turns; ++turn) {
    const auto tally = group.tally<std::array<int, 2>>("pairs");
    tally.add({1, 2});
    group.counter("turns").add();
    const auto total = tally.read();
    EXPECT_THAT(*total.value, testing::ElementsAre(total.adds, 2 * total.adds));
  }
}

void pass_around(Group& group, int tag) {
  for (int turn = 0; turn < turns; ++turn) {
    group.send(std::vector(10 * turn, tag), (group.rank() + 1) % group.size(), {.tag = tag});
    EXPECT_TRUE(group.recv<std::vector<int>>({}, {.tag = tag}) == std::vector(10 * turn, tag));
  }
}

void reduce_and_regroup(Group& group) {
  for (int turn = 0; turn < turns; ++turn) {
    EXPECT_TRUE(group.allreduce(std::vector(10 * turn, 1)) == std::vector(10 * turn, group.size()));
    if (turn % 10 == 0) group.regroup();
    if (turn % 30 == 0) group.split(0).barrier();
  }
}

TEST_P(Threads, AllKindsOfCallsRunBesideCollectives) {
  run_members(3, [](Group& group) {
    Group side = group.split(0);
    for_each_at_once(8, [&](int thread) {
      if (thread < 2) return reduce_and_regroup(thread == 0 ? group : side);
      if (thread < 4) return publish_and_read(group);
      if (thread < 6) return add_and_read(group);
      pass_around(group, thread);
    });
    EXPECT_EQ(group.tally<int>("idle").watch([](const auto&) {}).adds, 0U);
    const auto pairs = group.tally<std::array<int, 2>>("pairs");
    EXPECT_EQ(pairs.watch([](const auto&) {}).adds, 3U * 2 * turns);
    EXPECT_EQ(group.counter("turns").read(), 3 * 2 * turns);
    EXPECT_EQ(group.board<std::vector<int>>("rows").read(0)->version, 2U * turns);
  });
}

bool is_asleep(pid_t thread) {
  std::string status;
  std::getline(std::ifstream("/proc/self/task/" + std::to_string(thread) + "/stat"), status);
  return status.find(") S ") != std::string::npos;
}

/// Returns once the call has gone to sleep. It must end because its member leaves.
std::jthread waiting_in(const std::function<void()>& call) {
  std::atomic<pid_t> id{0};
  std::jthread thread = in_background([&id, call] {
    const auto has_left = throws<Error>("had left");
    id = ::gettid();
    EXPECT_THAT(call, has_left);
  });
  wait_until([&id] { return id != 0 && is_asleep(id); });
  return thread;
}

// Nobody answers rank 0, and the others stay until it is done.
void expect_leaving_to_end_waits(bool leaves_whole_job) {
  std::promise<void> done;
  run_members(2, [&, until_done = done.get_future().share()](Group& whole) {
    Group group = whole.split(0);
    if (group.rank() == 1) {
      EXPECT_EQ(until_done.wait_for(std::chrono::duration<double>(timeout)), std::future_status::ready);
      return;
    }
    const auto board = group.board<int>("silent");
    const auto tally = group.tally<int>("open");
    const auto flood = [&group] {
      for (;;) group.send(std::string(3U << 20U, 'x'), 1);
    };
    {
      const std::array waits{waiting_in([&] { group.barrier(); }),
                             waiting_in([&] { group.recv<int>(); }),
                             waiting_in(flood),
                             waiting_in([&] { board.wait(1); }),
                             waiting_in([&] { board.wait_until(1); }),
                             waiting_in([&] { tally.watch([](const auto&) {}); })};
      for_each_at_once(2, [&](int) { (leaves_whole_job ? whole : group).leave(); });
    }
    done.set_value();
  });
}

TEST_P(Threads, LeavingAGroupEndsOtherThreadsWaits) { expect_leaving_to_end_waits(false); }

TEST_P(Threads, LeavingTheJobEndsWaitsInItsSubgroups) { expect_leaving_to_end_waits(true); }

TEST_P(Threads, LeavingAmidOtherThreadsCallsLosesNoAdd) {
  for (int trial = 0; trial < 10; ++trial) {
    std::atomic<std::uint64_t> accepted{0};
    std::uint64_t counted = 0;
    run_members(2, [&](Group& group) {
      if (group.rank() == 1) {
        counted = group.tally<int>("adds").watch([](const auto&) {}).adds;
        return;
      }
      const auto add_until_refused = [&] {
        for (;; ++accepted) group.tally<int>("adds").add(1);
      };
      const auto open_until_refused = [&] {
        for (int name = 0;; ++name) group.tally<int>(std::to_string(name % 20));
      };
      const std::jthread adder = in_background([&] { EXPECT_THROW(add_until_refused(), Error); });
      const std::jthread opener = in_background([&] { EXPECT_THROW(open_until_refused(), Error); });
      if (trial % 2 == 0) wait_until([&] { return accepted > 0; });
      group.leave();
    });
    EXPECT_EQ(counted, accepted);
  }
}

TEST_P(Threads, ASecondCollectiveAtOnceIsRefusedAndHarmsNothing) {
  run_members(2, [](Group& group) {
    const auto merge = [&group](int left, int right) {
      in_background(
          [&] { EXPECT_THAT([&] { group.barrier(); }, throws<InvalidInput>("another collective")); });
      return left + right;
    };
    EXPECT_EQ(group.allreduce(1, merge), 2);
    EXPECT_EQ(group.allreduce(2), 4);
  });
}

}  // namespace
}  // namespace fanfold
