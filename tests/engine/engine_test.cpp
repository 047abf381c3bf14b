#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/files.hpp"
#include "engine/shm/shm_engine.hpp"
#include "value/support.hpp"

namespace fanfold::detail {
namespace {

using Cause = Departed::Cause;

constexpr Duration patience = 60s;
constexpr std::size_t many_rings = (3U << 20U) + 1;

Blob blob_of(std::size_t size) { return Blob::copy(bytes_of(patterned_text(size))); }
bool is_intact(const Blob& blob, std::size_t size) { return chars_of(blob.view()) == patterned_text(size); }

/// Sleeps between polls, so that a lost wake-up shows as a missed deadline.
std::vector<Event> await_events(Engine& engine, std::size_t count) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::vector<Event> events;
  const TimePoint deadline = Clock::now() + patience;
  for (engine.poll(events); events.size() < count; engine.poll(events)) {
    engine.wait(lock, deadline);
    if (Clock::now() >= deadline) throw std::runtime_error("an event did not come");
  }
  return events;
}

class Shm : public testing::Test {
 protected:
  std::vector<Event> drain_member(Engine& member) {
    std::vector<Event> events;
    std::vector<Event> ignored;
    for (host.poll(events); member.has_backlog(ShmEngine::host); host.poll(events)) member.poll(ignored);
    return events;
  }

  ShmEngine host{3600s};
  ShmEngine::Invitation invitation = host.invite();
};

TEST_F(Shm, MessagesOfAnySizeComeBackWholeAndInOrder) {
  std::vector<std::size_t> sizes = {0, 1, many_rings, 0};
  for (std::size_t size = 0; size < 500; ++size) sizes.push_back(size * 7);
  for (MessageTag tag = 0; tag < sizes.size(); ++tag)
    host.send(invitation.member, tag, {blob_of(sizes[tag])});

  const std::jthread echo([&] {
    ShmEngine member(std::move(invitation.socket), 3600s);
    for (Event& event : await_events(member, 1 + sizes.size())) {
      if (auto* message = std::get_if<Message>(&event))
        member.send(ShmEngine::host, message->tag, std::move(message->packet));
    }
    await_events(member, 1);
  });
  const std::vector<Event> events = await_events(host, 1 + sizes.size());
  host.send(invitation.member, 0, {});

  EXPECT_EQ(std::get<Joined>(events[0]).member, invitation.member);
  for (MessageTag tag = 0; tag < sizes.size(); ++tag) {
    const auto& message = std::get<Message>(events[1 + tag]);
    EXPECT_EQ(message.tag, tag);
    EXPECT_TRUE(is_intact(message.packet.body, sizes[tag])) << tag;
  }
}

TEST_F(Shm, AFullRingHoldsTheSenderBack) {
  ShmEngine member(std::move(invitation.socket), 3600s);
  member.send(ShmEngine::host, 1, {blob_of(10)});
  EXPECT_FALSE(member.has_backlog(ShmEngine::host));
  member.send(ShmEngine::host, 2, {blob_of(5), {blob_of(many_rings), Blob()}});
  EXPECT_TRUE(member.has_backlog(ShmEngine::host));

  const Packet packet = std::get<Message>(drain_member(member).at(2)).packet;
  EXPECT_TRUE(is_intact(packet.attachments.at(0), many_rings));
  EXPECT_TRUE(packet.attachments.at(1).empty());
}

TEST_F(Shm, AFileTravelsAsItsDescriptor) {
  ShmEngine member(std::move(invitation.socket), 3600s);
  Fd file = temporary_file();
  write_all(file.get(), bytes_of("skip" + patterned_text(many_rings)), "write a test's file");
  member.send(ShmEngine::host, 1, {{}, {Blob::file(file.release(), 4 + many_rings).slice(4, many_rings)}});
  EXPECT_FALSE(member.has_backlog(ShmEngine::host));

  const Blob received = std::get<Message>(drain_member(member).at(1)).packet.attachments.at(0);
  EXPECT_GE(received.descriptor(), 0);
  EXPECT_TRUE(is_intact(received, many_rings));
}

TEST_F(Shm, DeathInMidMessageKeepsOnlyWholeMessages) {
  const pid_t child = ::fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    ShmEngine member(std::move(invitation.socket), 3600s);
    member.send(ShmEngine::host, 1, {blob_of(10)});
    member.send(ShmEngine::host, 2, {blob_of(many_rings)});
    ::raise(SIGKILL);
  }
  invitation.socket.reset();
  ::waitpid(child, nullptr, 0);

  const std::vector<Event> events = await_events(host, 3);
  EXPECT_EQ(std::get<Message>(events[1]).tag, 1U);
  EXPECT_EQ(std::get<Departed>(events[2]).cause, Cause::died);
  host.send(invitation.member, 1, {blob_of(many_rings)});
  EXPECT_FALSE(host.has_backlog(invitation.member));
}

TEST_F(Shm, LeavingIsNotDying) {
  ShmEngine(std::move(invitation.socket), 3600s).send(ShmEngine::host, 1, {});
  const std::vector<Event> events = await_events(host, 3);
  EXPECT_EQ(std::get<Message>(events[1]).tag, 1U);
  EXPECT_EQ(std::get<Departed>(events[2]).cause, Cause::left);
}

TEST_F(Shm, AnExpelledMemberIsHeardNoMore) {
  ShmEngine member(std::move(invitation.socket), 3600s);
  member.send(ShmEngine::host, 1, {});
  std::vector<Event> events;
  host.expel(invitation.member, events);
  member.send(ShmEngine::host, 2, {});
  host.poll(events);
  ASSERT_EQ(events.size(), 1U);
  EXPECT_EQ(std::get<Message>(events[0]).tag, 1U);
  EXPECT_EQ(std::get<Departed>(await_events(member, 2)[1]).member, ShmEngine::host);
}

TEST(Liveness, OnlyTheSilentMemberIsLost) {
  ShmEngine host(1s);
  const ShmEngine idle(host.invite().socket, 1s);
  const ShmEngine::Invitation silent = host.invite();
  const std::vector<Event> events = await_events(host, 2);
  ASSERT_EQ(events.size(), 2U);
  EXPECT_EQ(std::get<Departed>(events[1]).member, silent.member);
  EXPECT_EQ(std::get<Departed>(events[1]).cause, Cause::fell_silent);
}

}  // namespace
}  // namespace fanfold::detail
