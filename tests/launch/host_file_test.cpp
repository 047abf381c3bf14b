#include "launch/host_file.hpp"

#include <gmock/gmock.h>

#include "fanfold/error.hpp"

namespace fanfold::detail {
namespace {

using Hosts = std::vector<Host>;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Hosts hosts_in(const std::string& content, NumberAfterHost number = NumberAfterHost::slots) {
  return parse_host_file(content, "hosts", number);
}

std::string utf16(std::string_view ascii) {
  std::string wide = "\xFF\xFE";
  for (const char each : ascii) wide += {each, '\0'};
  return wide;
}

TEST(HostFile, EverySpellingGivesTheSameHosts) {
  for (const std::string& content : std::vector<std::string>{
           "h1 slots=2\nh2 slots=1\n", "h1:2\nh2:1", "h1\nh2\nh1\n", "h1 cpu=2\nh2 ifhn=h2-ib binding=core",
           "\xEF\xBB\xBF# nodes\r\n\r\n  h1\tslots = 2  # big\r\nh2\r\n", "h1\u00A0slots=2\rh2\r",
           utf16("h1:2\r\nh2\r\n")}) {
    EXPECT_EQ(hosts_in(content), (Hosts{{"h1", 2}, {"h2", 1}})) << content;
  }
}

TEST(HostFile, UsersPortsAndAddresses) {
  EXPECT_EQ(hosts_in("me@h1 port=22\nh2 user=me\nfd00::1\n[fd00::2]:3"),
            (Hosts{{"me@h1", 1, {}, 22}, {"me@h2"}, {"fd00::1"}, {"fd00::2", 3}}));
  EXPECT_EQ(hosts_in("h1:2222 slots=4\nh1\nh1", NumberAfterHost::port),
            (Hosts{{"h1", 4, {}, 2222}, {"h1"}, {"h1"}}));
}

TEST(HostFile, AFaultIsNamedWithItsLine) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"h1\nh2 slots=two", "hosts:2: slots must be a number from 1 to 65535, not 'two'"},
      {"h1:0", "hosts:1: the slots must be"},
      {"h1:", "hosts:1: the slots must be"},
      {"\nh1 h2", "hosts:2: 'h2' is not understood"},
      {"h1 slot=2", "hosts:1: 'slot=2' is not understood"},
      {"h1,h2", "hosts:1: 'h1,h2' is no host name"},
      {"-oProxyCommand", "is no host name"},
      {"h1 user=-x", "is no host name"},
      {"$(id)", "is no host name"},
      {"# none\n", "hosts: it names no host"}};
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { hosts_in(bad.first); }, ThrowsMessage<InvalidInput>(HasSubstr(bad.second)));
  }
}

TEST(HostFile, RanksFillTheSlotsInOrderAndThenAgain) {
  EXPECT_THAT(fill_slots(hosts_in("a:2\nb:2\nc"), 3), ElementsAre(0, 0, 1));
  EXPECT_THAT(fill_slots(hosts_in("a:2\nb"), 7), ElementsAre(0, 0, 0, 0, 0, 1, 1));
  EXPECT_THAT(fill_slots(hosts_in("a max_slots=1\nb"), 4), ElementsAre(0, 1, 1, 1));
  EXPECT_THAT([] { fill_slots(hosts_in("a max-slots=2"), 3); },
              ThrowsMessage<InvalidInput>(HasSubstr("2 of the 3")));
}

TEST(HostFile, IsRefusedPastItsLimits) {
  EXPECT_EQ(hosts_in("h" + std::string(4095, ' ') + "#" + std::string(5000, 'x')), Hosts{{"h"}});
  EXPECT_THAT([] { hosts_in("h\nh" + std::string(4096, ' ')); },
              ThrowsMessage<InvalidInput>(HasSubstr("hosts:2: the line is longer than 4096 bytes")));
  EXPECT_THAT([] { read_host_file("/dev/zero", NumberAfterHost::slots); },
              ThrowsMessage<InvalidInput>(HasSubstr("/dev/zero: the file is larger than 64 MiB")));
}

}  // namespace
}  // namespace fanfold::detail
