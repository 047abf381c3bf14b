// The byte stream under a Redis connection.
#pragma once

#include <memory>

#include "base/clock.hpp"
#include "base/fd.hpp"
#include "fanfold/error.hpp"
#include "transport/redis/url.hpp"

struct ssl_st;

namespace fanfold::detail {

/// A connection has broken. A new connection may succeed.
class Disconnected : public Error {
 public:
  using Error::Error;
};

/// A TCP connection, with TLS if the URL asks for it. Each call throws `Disconnected` once nothing has moved
/// for `timeout`, or when `stop` is readable. For threads that take no signals.
class RedisStream {
 public:
  RedisStream(const RedisUrl& url, Duration timeout, int stop);

  void write(ByteView content);
  /// Returns how much the system took at once, which is nothing under TLS. For any thread, and never throws.
  std::size_t write_if_ready(ByteView content) noexcept;
  /// Waits for at least one byte.
  std::size_t read(std::span<std::byte> into);

 private:
  void connect(const RedisUrl& url);
  void start_tls(const RedisUrl& url);
  void wait_for(short events) const;
  /// Given what a call returned, waits until it may be made again.
  void wait_after(int result, short events) const;

  Duration timeout_;
  int stop_;
  Fd socket_;
  std::shared_ptr<ssl_st> tls_;
};

}  // namespace fanfold::detail
