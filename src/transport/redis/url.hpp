// Parses the URL by which users name a Redis server.
#pragma once

#include <optional>
#include <string>

namespace fanfold::detail {

/// `redis://[user:password@]host[:port][/db]`, or `rediss://...` for TLS.
struct RedisUrl {
  static bool matches(std::string_view engine) {
    return engine.starts_with("redis://") || engine.starts_with("rediss://");
  }
  /// Throws `InvalidInput`, which quotes no part that could be a password.
  static RedisUrl parse(std::string_view url);

  /// "Redis at host:port", for messages.
  std::string server() const;

  bool tls = false;
  std::string user;
  std::optional<std::string> password;
  std::string host;
  unsigned port = 6379;
  unsigned database = 0;
};

}  // namespace fanfold::detail
