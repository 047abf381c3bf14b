#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/files.hpp"
#include "pool/local/shm_runner_ipc.hpp"
#include "value/support.hpp"

namespace fanfold::detail {
namespace {

using Cause = Departed::Cause;

constexpr Duration timeout = 60s;
constexpr std::size_t many_rings = (3U << 20U) + 1;

Blob blob_of(std::size_t size) { return Blob::copy(bytes_of(patterned_text(size))); }
bool is_intact(const Blob& blob, std::size_t size) { return chars_of(blob.view()) == patterned_text(size); }

/// Sleeps between polls, so that a lost wake-up shows as a missed deadline.
std::vector<IpcEvent> await_events(RunnerIpc& ipc, std::size_t count) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::vector<IpcEvent> events;
  const TimePoint deadline = Clock::now() + timeout;
  for (ipc.poll(events); events.size() < count; ipc.poll(events)) {
    ipc.wait(lock, deadline);
    if (Clock::now() >= deadline) throw std::runtime_error("an event did not come");
  }
  return events;
}

class Shm : public testing::Test {
 protected:
  std::vector<IpcEvent> drain_member(RunnerIpc& member) {
    std::vector<IpcEvent> events;
    std::vector<IpcEvent> ignored;
    for (host.poll(events); member.has_backlog(ShmRunnerIpc::host); host.poll(events)) member.poll(ignored);
    return events;
  }

  ShmRunnerIpc host{3600s};
  ShmRunnerIpc::LinkEndpoint endpoint = host.add_peer();
};

TEST_F(Shm, MessagesOfAnySizeComeBackWholeAndInOrder) {
  std::vector<std::size_t> sizes = {0, 1, many_rings, 0};
  for (std::size_t size = 0; size < 500; ++size) sizes.push_back(size * 7);
  for (MessageTag tag = 0; tag < sizes.size(); ++tag) host.send(endpoint.member, tag, {blob_of(sizes[tag])});

  const std::jthread echo([&] {
    ShmRunnerIpc member(std::move(endpoint.socket), 3600s);
    for (IpcEvent& event : await_events(member, 1 + sizes.size())) {
      if (auto* message = std::get_if<IpcMessage>(&event))
        member.send(ShmRunnerIpc::host, message->tag, std::move(message->packet));
    }
    await_events(member, 1);
  });
  const std::vector<IpcEvent> events = await_events(host, 1 + sizes.size());
  host.send(endpoint.member, 0, {});

  EXPECT_EQ(std::get<Joined>(events[0]).member, endpoint.member);
  for (MessageTag tag = 0; tag < sizes.size(); ++tag) {
    const auto& message = std::get<IpcMessage>(events[1 + tag]);
    EXPECT_EQ(message.tag, tag);
    EXPECT_TRUE(is_intact(message.packet.body, sizes[tag])) << tag;
  }
}

TEST_F(Shm, AFullRingHoldsTheSenderBack) {
  ShmRunnerIpc member(std::move(endpoint.socket), 3600s);
  member.send(ShmRunnerIpc::host, 1, {blob_of(10)});
  EXPECT_FALSE(member.has_backlog(ShmRunnerIpc::host));
  member.send(ShmRunnerIpc::host, 2, {blob_of(5), {blob_of(many_rings), Blob()}});
  EXPECT_TRUE(member.has_backlog(ShmRunnerIpc::host));

  const Packet packet = std::get<IpcMessage>(drain_member(member).at(2)).packet;
  EXPECT_TRUE(is_intact(packet.attachments.at(0), many_rings));
  EXPECT_TRUE(packet.attachments.at(1).empty());
}

TEST_F(Shm, AFileTravelsAsItsDescriptor) {
  ShmRunnerIpc member(std::move(endpoint.socket), 3600s);
  Fd file = temporary_file();
  write_all(file.get(), bytes_of("skip" + patterned_text(many_rings)), "write a test's file");
  member.send(ShmRunnerIpc::host, 1, {{}, {Blob::file(file.release(), 4 + many_rings).slice(4, many_rings)}});
  EXPECT_FALSE(member.has_backlog(ShmRunnerIpc::host));

  const Blob received = std::get<IpcMessage>(drain_member(member).at(1)).packet.attachments.at(0);
  EXPECT_GE(received.descriptor(), 0);
  EXPECT_TRUE(is_intact(received, many_rings));
}

TEST_F(Shm, DeathInMidMessageKeepsOnlyWholeMessages) {
  const pid_t child = ::fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    ShmRunnerIpc member(std::move(endpoint.socket), 3600s);
    member.send(ShmRunnerIpc::host, 1, {blob_of(10)});
    member.send(ShmRunnerIpc::host, 2, {blob_of(many_rings)});
    ::raise(SIGKILL);
  }
  endpoint.socket.reset();
  ::waitpid(child, nullptr, 0);

  const std::vector<IpcEvent> events = await_events(host, 3);
  EXPECT_EQ(std::get<IpcMessage>(events[1]).tag, 1U);
  EXPECT_EQ(std::get<Departed>(events[2]).cause, Cause::died);
  host.send(endpoint.member, 1, {blob_of(many_rings)});
  EXPECT_FALSE(host.has_backlog(endpoint.member));
}

TEST_F(Shm, LeavingIsNotDying) {
  ShmRunnerIpc(std::move(endpoint.socket), 3600s).send(ShmRunnerIpc::host, 1, {});
  const std::vector<IpcEvent> events = await_events(host, 3);
  EXPECT_EQ(std::get<IpcMessage>(events[1]).tag, 1U);
  EXPECT_EQ(std::get<Departed>(events[2]).cause, Cause::left);
}

TEST_F(Shm, NothingArrivesFromAnExpelledMember) {
  ShmRunnerIpc member(std::move(endpoint.socket), 3600s);
  member.send(ShmRunnerIpc::host, 1, {});
  std::vector<IpcEvent> events;
  host.expel(endpoint.member, events);
  member.send(ShmRunnerIpc::host, 2, {});
  host.poll(events);
  ASSERT_EQ(events.size(), 1U);
  EXPECT_EQ(std::get<IpcMessage>(events[0]).tag, 1U);
  EXPECT_EQ(std::get<Departed>(await_events(member, 2)[1]).member, ShmRunnerIpc::host);
}

TEST(Liveness, OnlyTheSilentMemberIsLost) {
  ShmRunnerIpc host(1s);
  const ShmRunnerIpc idle(host.add_peer().socket, 1s);
  const ShmRunnerIpc::LinkEndpoint silent = host.add_peer();
  const std::vector<IpcEvent> events = await_events(host, 2);
  ASSERT_EQ(events.size(), 2U);
  EXPECT_EQ(std::get<Departed>(events[1]).member, silent.member);
  EXPECT_EQ(std::get<Departed>(events[1]).cause, Cause::fell_silent);
}

}  // namespace
}  // namespace fanfold::detail
