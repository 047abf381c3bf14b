#include "transport/redis/url.hpp"

#include <algorithm>
#include <cctype>

#include "base/text.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {
namespace {

[[noreturn]] void refuse(std::string_view cause) {
  throw InvalidInput(
      fmt::format("the engine's URL {}; its form is redis://[user:password@]host[:port][/db]", cause));
}

// A percent sign that starts no escape stands for itself.
std::string unescaped(std::string_view escaped) {
  std::string plain;
  for (std::size_t at = 0; at < escaped.size(); ++at) {
    const bool may_be_escape = escaped[at] == '%' && at + 2 < escaped.size();
    const std::optional<unsigned> code =
        may_be_escape ? parse_number<unsigned>(escaped.substr(at + 1, 2), 16) : std::nullopt;
    plain += code ? static_cast<char>(*code) : escaped[at];
    if (code) at += 2;
  }
  return plain;
}

bool may_be_in_host(char character) {
  return std::isalnum(static_cast<unsigned char>(character)) != 0 ||
         std::string_view(".-_:%").find(character) != std::string_view::npos;
}

}  // namespace

RedisUrl RedisUrl::parse(std::string_view url) {
  RedisUrl parsed;
  parsed.tls = url.starts_with("rediss://");
  url.remove_prefix(url.find("://") + 3);
  // The last @ ends the credentials, so that a password needs no escapes.
  if (const std::size_t at = url.rfind('@'); at != std::string_view::npos) {
    const std::string_view credentials = url.substr(0, at);
    const std::size_t colon = credentials.find(':');
    if (colon != std::string_view::npos) parsed.user = unescaped(credentials.substr(0, colon));
    parsed.password = unescaped(credentials.substr(colon + 1));
    url.remove_prefix(at + 1);
  }
  if (url.find('?') != std::string_view::npos) refuse("has options after a ?");
  if (const std::size_t slash = url.find('/'); slash != std::string_view::npos) {
    const std::optional<unsigned> database =
        slash + 1 == url.size() ? 0 : parse_number<unsigned>(url.substr(slash + 1));
    if (!database) refuse("has a database that is not a number");
    parsed.database = *database;
    url = url.substr(0, slash);
  }
  const bool is_bracketed = url.starts_with('[');
  const std::size_t host_end = is_bracketed ? url.find(']') : std::min(url.find(':'), url.size());
  if (host_end == std::string_view::npos) refuse("has a [ without a ]");
  parsed.host = url.substr(is_bracketed, host_end - is_bracketed);
  if (parsed.host.empty() || !std::ranges::all_of(parsed.host, may_be_in_host)) refuse("names no valid host");
  url.remove_prefix(host_end + is_bracketed);
  if (url.empty()) return parsed;
  parsed.port = url.starts_with(':') ? parse_number<unsigned>(url.substr(1)).value_or(0) : 0;
  if (parsed.port < 1 || parsed.port > 65535) refuse("has a port that is not 1 to 65535");
  return parsed;
}

std::string RedisUrl::server() const {
  return host.find(':') == std::string::npos ? fmt::format("Redis at {}:{}", host, port)
                                             : fmt::format("Redis at [{}]:{}", host, port);
}

}  // namespace fanfold::detail
