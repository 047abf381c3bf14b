#include "transport/redis/frame_cipher.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <set>
#include <thread>

namespace fanfold::detail {
namespace {

const JobKey key{"a key", "a test"};
constexpr std::string_view message = "a message that is longer than one block";

std::string nonce_from(const FrameCipher& frame_cipher) {
  return frame_cipher.sealed("here", bytes_of(message)).substr(0, 12);
}

std::optional<std::string> opened(const FrameCipher& frame_cipher, std::string_view place,
                                  std::string_view sealed) {
  FrameCipher::Seal seal{};
  std::memcpy(seal.data(), sealed.data(), seal.size());
  std::string content(sealed.substr(seal.size()));
  const bool is_genuine =
      frame_cipher.decrypt(place, seal, bytes_of(content), reinterpret_cast<std::byte*>(content.data()));
  return is_genuine ? std::optional(content) : std::nullopt;
}

TEST(FrameCipher, OpensOnlyWithTheSameKeyJobRunAndPlace) {
  const std::string sealed = FrameCipher(key, "job", "1")
                                 .sealed("here", bytes_of(message.substr(0, 5)), bytes_of(message.substr(5)));
  EXPECT_EQ(sealed.find("message"), std::string::npos);
  EXPECT_EQ(opened(FrameCipher(key, "job", "1"), "here", sealed), message);
  EXPECT_FALSE(opened(FrameCipher(key, "job", "1"), "there", sealed));
  EXPECT_FALSE(opened(FrameCipher(key, "job", "2"), "here", sealed));
  EXPECT_FALSE(opened(FrameCipher(key, "other job", "1"), "here", sealed));
  EXPECT_FALSE(opened(FrameCipher({"another key", "a test"}, "job", "1"), "here", sealed));
}

TEST(FrameCipher, RefusesEveryChangedByteAndStillWorksAfterwards) {
  const FrameCipher frame_cipher(key, "job", "1");
  for (std::size_t at = 0; at < FrameCipher::seal_size + message.size(); ++at) {
    std::string sealed = frame_cipher.sealed("here", bytes_of(message));
    EXPECT_EQ(opened(frame_cipher, "here", sealed), message);
    sealed[at] = static_cast<char>(~sealed[at]);
    EXPECT_FALSE(opened(frame_cipher, "here", sealed)) << at;
  }
}

TEST(FrameCipher, NoncesDifferAcrossMembersAndThreads) {
  const std::array<FrameCipher, 2> members{{{key, "job", "1"}, {key, "job", "1"}}};
  std::array<std::set<std::string>, 4> nonces;
  std::vector<std::thread> threads;
  threads.reserve(nonces.size());
  for (std::size_t at = 0; at < nonces.size(); ++at) {
    threads.emplace_back([&, at] {
      for (int count = 0; count < 5000; ++count) nonces[at].insert(nonce_from(members[at % 2]));
    });
  }
  for (std::thread& thread : threads) thread.join();
  std::set<std::string> all;
  for (std::set<std::string>& some : nonces) all.merge(some);
  EXPECT_EQ(all.size(), 20'000U);
}

TEST(FrameCipher, AForkedChildDoesNotRepeatItsParentsNonce) {
  const FrameCipher frame_cipher(key, "job", "1");
  nonce_from(frame_cipher);
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  const pid_t child = ::fork();
  ASSERT_GE(child, 0);
  const std::string own = nonce_from(frame_cipher);
  if (child == 0) ::_exit(::write(ends[1], own.data(), own.size()) < 0 ? 1 : 0);
  ::close(ends[1]);
  std::string childs(own.size(), '\0');
  EXPECT_EQ(::read(ends[0], childs.data(), childs.size()), std::ssize(own));
  EXPECT_NE(childs, own);
  ::close(ends[0]);
  ::waitpid(child, nullptr, 0);
}

TEST(FrameCipher, HashedNamesAgreeOnlyWithinARun) {
  const std::string name = FrameCipher(key, "job", "1").hashed_name("loss");
  EXPECT_EQ(FrameCipher(key, "job", "1").hashed_name("loss"), name);
  EXPECT_NE(FrameCipher(key, "job", "1").hashed_name("gain"), name);
  EXPECT_NE(FrameCipher(key, "job", "2").hashed_name("loss"), name);
}

}  // namespace
}  // namespace fanfold::detail
