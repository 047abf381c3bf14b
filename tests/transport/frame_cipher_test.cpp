// Encryption for Redis: what authentication refuses, and that nonces never repeat.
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

std::string nonce_from(const FrameCipher& cipher) {
  return cipher.encrypted("here", bytes_of(message)).substr(0, 12);
}

std::optional<std::string> decrypted(const FrameCipher& cipher, std::string_view aad,
                                     std::string_view encrypted) {
  FrameCipher::NonceAndTag tag{};
  std::memcpy(tag.data(), encrypted.data(), tag.size());
  std::string content(encrypted.substr(tag.size()));
  const bool is_authentic =
      cipher.decrypt(aad, tag, bytes_of(content), reinterpret_cast<std::byte*>(content.data()));
  return is_authentic ? std::optional(content) : std::nullopt;
}

TEST(FrameCipher, DecryptsOnlyWithTheSameKeyJobRunAndAssociatedData) {
  const std::string encrypted =
      FrameCipher(key, "job", "1")
          .encrypted("here", bytes_of(message.substr(0, 5)), bytes_of(message.substr(5)));
  EXPECT_EQ(encrypted.find("message"), std::string::npos);
  EXPECT_EQ(decrypted(FrameCipher(key, "job", "1"), "here", encrypted), message);
  EXPECT_FALSE(decrypted(FrameCipher(key, "job", "1"), "there", encrypted));
  EXPECT_FALSE(decrypted(FrameCipher(key, "job", "2"), "here", encrypted));
  EXPECT_FALSE(decrypted(FrameCipher(key, "other job", "1"), "here", encrypted));
  EXPECT_FALSE(decrypted(FrameCipher({"another key", "a test"}, "job", "1"), "here", encrypted));
}

TEST(FrameCipher, RefusesEveryChangedByteAndStillWorksAfterwards) {
  const FrameCipher cipher(key, "job", "1");
  for (std::size_t at = 0; at < FrameCipher::overhead + message.size(); ++at) {
    std::string encrypted = cipher.encrypted("here", bytes_of(message));
    EXPECT_EQ(decrypted(cipher, "here", encrypted), message);
    encrypted[at] = static_cast<char>(~encrypted[at]);
    EXPECT_FALSE(decrypted(cipher, "here", encrypted)) << at;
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
  const FrameCipher cipher(key, "job", "1");
  nonce_from(cipher);
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  const pid_t child = ::fork();
  ASSERT_GE(child, 0);
  const std::string own = nonce_from(cipher);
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
