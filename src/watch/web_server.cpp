#include "watch/web_server.hpp"

#include <sys/socket.h>

#include <array>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "fanfold/error.hpp"
#include "os/network.hpp"

namespace fanfold::detail {
namespace {

// Generous, since browsers also send the cookies of other servers on this host.
constexpr std::size_t max_request_size = 64U << 10U;
constexpr std::size_t max_connections = 64;
constexpr Duration idle_timeout = 30s;

// The page may run only its own script, and reach only this server.
constexpr std::string_view fixed_headers =
    "Connection: close\r\nCache-Control: no-store\r\nReferrer-Policy: no-referrer\r\nX-Content-Type-Options: "
    "nosniff\r\n"
    "Content-Security-Policy: default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:; frame-ancestors 'none'\r\n";

/// Compares in constant time, so that timing does not reveal the token.
bool is_same_secret(std::string_view given, std::string_view secret) {
  if (given.size() != secret.size()) return false;
  unsigned difference = 0;
  for (std::size_t at = 0; at < secret.size(); ++at)
    difference |= static_cast<unsigned char>(given[at] ^ secret[at]);
  return difference == 0;
}

}  // namespace

WebServer::WebServer(unsigned port)
    : listener_(bind_tcp("127.0.0.1", port, true)),
      token_(fmt::format("{:016x}{:016x}", random_bits(), random_bits())) {
  if (!listener_)
    throw InvalidInput(fmt::format("the port {} is taken; give another, or none for any free one", port));
  start_listening(listener_);
}

std::string WebServer::url() const {
  return fmt::format("http://127.0.0.1:{}/?token={}", port_of(listener_), token_);
}

void WebServer::watch(Poller& poller) const {
  poller.watch(listener_.get());
  for (const HttpConnection& connection : connections_)
    poller.watch(connection.socket.get(), connection.response.empty() ? POLLIN : POLLOUT);
}

void WebServer::serve(const Poller& poller, FunctionRef<Response(std::string_view)> handler) {
  connections_.remove_if([&](HttpConnection& connection) {
    return poller.is_ready(connection.socket.get()) ? !advance(connection, handler)
                                                    : Clock::now() - connection.last_active > idle_timeout;
  });
  if (std::optional<AcceptedSocket> caller = accept_socket(listener_)) {
    if (connections_.size() == max_connections) connections_.pop_front();
    connections_.push_back({std::move(caller->socket), Clock::now()});
  }
}

bool WebServer::advance(HttpConnection& connection, FunctionRef<Response(std::string_view)> handler) const {
  connection.last_active = Clock::now();
  if (connection.response.empty()) {
    std::array<char, 8192> piece{};
    const ssize_t count = ::recv(connection.socket.get(), piece.data(), piece.size(), 0);
    if (count <= 0) return count < 0 && errno == EAGAIN;
    connection.request.append(piece.data(), count);
    if (connection.request.find("\r\n\r\n") == std::string::npos)
      return connection.request.size() < max_request_size;
    const Response response = respond(connection.request, handler);
    connection.response = fmt::format("HTTP/1.1 {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n{}\r\n",
                                      response.status, response.type, response.body.size(), fixed_headers) +
                          response.body;
  }
  const ssize_t count = ::send(connection.socket.get(), connection.response.data() + connection.sent,
                               connection.response.size() - connection.sent, MSG_NOSIGNAL);
  if (count < 0) return errno == EAGAIN;
  connection.sent += count;
  return connection.sent < connection.response.size();
}

WebServer::Response WebServer::respond(std::string_view request,
                                       FunctionRef<Response(std::string_view)> handler) const {
  constexpr std::string_view method = "GET ";
  constexpr std::string_view query = "?token=";
  if (!request.starts_with(method))
    return {.status = "405 Method Not Allowed", .body = "This server only shows.\n"};
  request.remove_prefix(method.size());
  const std::string_view target = request.substr(0, request.find_first_of(" \r"));
  const std::size_t end = target.find(query);
  if (end == std::string_view::npos || !is_same_secret(target.substr(end + query.size()), token_))
    return {.status = "403 Forbidden",
            .body = "Open the whole address that `fanfold watch` has printed, with its token.\n"};
  return handler(target.substr(0, end));
}

}  // namespace fanfold::detail
