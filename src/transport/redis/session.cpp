#include "transport/redis/session.hpp"

#include <openssl/sha.h>

#include "base/settings.hpp"
#include "base/text.hpp"

namespace fanfold::detail {
namespace {

Marker marker_of(const std::string& incarnation) {
  // The incarnation comes from Redis, so it is not trusted to be digits.
  const std::string script =
      fmt::format("-- Fanfold run {:016x}", std::strtoull(incarnation.c_str(), nullptr, 16));
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  ::SHA1(reinterpret_cast<const unsigned char*>(script.data()), script.size(), digest.data());
  return {script, hex_digits(digest)};
}

}  // namespace

// The braces keep a job's keys apart from those of a job whose name starts alike.
Session::Session(RedisUrl url, std::string job_name, const Deadline& each_call)
    : server{std::move(url), liveness_period()},
      job(std::move(job_name)),
      root_key("fanfold:{" + job + "}"),
      writer(server),
      timeout(each_call) {}

Reply Session::call(Command command) {
  Deadline deadline = timeout;
  if (std::optional<Reply> reply = writer.call(std::move(command), deadline)) return std::move(*reply);
  throw Timeout(
      fmt::format("a board, counter or tally waited {:g} s for {}", deadline.seconds(), server.url.server()));
}

std::string Session::decrypt(std::string_view aad, std::string_view encrypted) const {
  std::string content(encrypted.size() - std::min(encrypted.size(), FrameCipher::overhead), '\0');
  decrypt_into(aad, encrypted, std::as_writable_bytes(std::span(content)));
  return content;
}

void Session::decrypt_into(std::string_view aad, std::string_view encrypted,
                           std::span<std::byte> content) const {
  FrameCipher::NonceAndTag tag{};
  if (encrypted.size() != tag.size() + content.size()) throw_not_authentic();
  std::memcpy(tag.data(), encrypted.data(), tag.size());
  if (!cipher->decrypt(aad, tag, bytes_of(encrypted.substr(tag.size())), content.data()))
    throw_not_authentic();
}

void Session::throw_not_authentic() const {
  throw EngineLost(fmt::format(
      "{} holds data for the job {} that failed authentication, and was not read: something without "
      "the job key has written to it",
      server.url.server(), excerpt(job)));
}

// The pipeline writer connects only when it has a command, so it cannot change servers between the two steps.
void Session::create_marker() {
  Marker marker = marker_of(incarnation);
  writer.call(Command("SCRIPT", "LOAD", marker.script));
  server.set_marker(std::move(marker));
}

bool Session::find_marker() {
  Marker marker = marker_of(incarnation);
  if (writer.call(Command("SCRIPT", "EXISTS", marker.digest))[0].integer() == 0) return false;
  server.set_marker(std::move(marker));
  return true;
}

}  // namespace fanfold::detail
