#include <gmock/gmock.h>

#include "fanfold/error.hpp"
#include "launch/remote/channel.hpp"

namespace fanfold::detail {
namespace {

template <std::size_t size>
std::string_view with_nuls(const char (&literal)[size]) {
  return {literal, size - 1};
}

class NodeDaemonChannel : public testing::Test {
 protected:
  /// The messages that are whole once `bytes` have come too.
  std::vector<std::string> receive(std::string_view bytes) {
    write_all(pipe_.second.get(), bytes_of(bytes), "fill a pipe");
    Poller poller(0s);
    channel_.watch(poller, 60s);
    poller.wait();
    channel_.serve(poller);
    std::vector<std::string> messages;
    while (auto message = channel_.next())
      messages.emplace_back(chars_of(message->raw(message->bytes_left())));
    return messages;
  }

 private:
  std::pair<Fd, Fd> pipe_ = make_pipe();
  Channel channel_{BufferedStream(std::move(pipe_.first), Fd())};
};

TEST_F(NodeDaemonChannel, GivesEachMessageOnceHoweverItIsCut) {
  EXPECT_THAT(receive(with_nuls("banner\n<fanfold shepherd>\n\1\0\0\0x\2\0\0\0yz\3\0")),
              testing::ElementsAre("x", "yz"));
  EXPECT_THAT(receive(with_nuls("\0\0uv")), testing::IsEmpty());
  EXPECT_THAT(receive(with_nuls("w\1\0\0\0x")), testing::ElementsAre("uvw", "x"));
}

TEST_F(NodeDaemonChannel, ShowsTextThatCameInPlaceOfAMessage) {
  EXPECT_THAT(
      [this] { receive("\n<fanfold shepherd>\nLoading modules"); },
      testing::ThrowsMessage<Error>(testing::HasSubstr("'Loading modules' came in place of a message")));
}

}  // namespace
}  // namespace fanfold::detail
