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
      pipeline_writer(server),
      timeout(each_call) {}

Reply Session::call(Command command) {
  Deadline deadline = timeout;
  if (std::optional<Reply> reply = pipeline_writer.call(std::move(command), deadline))
    return std::move(*reply);
  throw Timeout(
      fmt::format("a board, counter or tally waited {:g} s for {}", deadline.seconds(), server.url.server()));
}

std::string Session::open(std::string_view place, std::string_view sealed) const {
  std::string content(sealed.size() - std::min(sealed.size(), FrameCipher::seal_size), '\0');
  open_into(place, sealed, std::as_writable_bytes(std::span(content)));
  return content;
}

void Session::open_into(std::string_view place, std::string_view sealed, std::span<std::byte> content) const {
  FrameCipher::Seal seal{};
  if (sealed.size() != seal.size() + content.size()) throw_not_genuine();
  std::memcpy(seal.data(), sealed.data(), seal.size());
  if (!frame_cipher->decrypt(place, seal, bytes_of(sealed.substr(seal.size())), content.data()))
    throw_not_genuine();
}

void Session::throw_not_genuine() const {
  throw EngineLost(fmt::format(
      "{} holds data for the job {} that failed authentication, and was not read: something without "
      "the job key has written to it",
      server.url.server(), excerpt(job)));
}

// The pipeline writer connects only when it has a command, so it cannot change servers between the two steps.
void Session::create_marker() {
  Marker marker = marker_of(incarnation);
  pipeline_writer.call(Command("SCRIPT", "LOAD", marker.script));
  server.set_marker(std::move(marker));
}

bool Session::find_marker() {
  Marker marker = marker_of(incarnation);
  if (pipeline_writer.call(Command("SCRIPT", "EXISTS", marker.digest))[0].integer() == 0) return false;
  server.set_marker(std::move(marker));
  return true;
}

}  // namespace fanfold::detail
