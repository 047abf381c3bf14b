// A minimal non-blocking HTTP server for `fanfold watch --web`.
#pragma once

#include <list>
#include <string>

#include "base/function_ref.hpp"
#include "os/poller.hpp"

namespace fanfold::detail {

/// Listens on loopback, and answers one GET request on each connection. A request must carry the server's
/// random token. The server never blocks on a client.
class WebServer {
 public:
  /// Port 0 selects any free port. Throws `InvalidInput` if the port is taken.
  explicit WebServer(unsigned port);

  struct Response {
    std::string_view status = "200 OK";
    std::string_view type = "text/plain; charset=utf-8";
    std::string body;
  };

  /// The address to open, including the token.
  std::string url() const;
  void watch(Poller& poller) const;
  /// Serves the connections that `poller` found ready. `handler` receives a path, such as "/state".
  void serve(const Poller& poller, FunctionRef<Response(std::string_view path)> handler);
  /// The response to a request, given its request line and headers.
  Response respond(std::string_view request, FunctionRef<Response(std::string_view path)> handler) const;

 private:
  struct HttpConnection {
    Fd socket;
    TimePoint last_active;
    std::string request;
    std::string response;
    std::size_t sent = 0;
  };

  /// Reads or writes what the socket allows now. Returns false when the connection should be closed.
  bool advance(HttpConnection& connection, FunctionRef<Response(std::string_view path)> handler) const;

  Fd listener_;
  std::string token_;
  std::list<HttpConnection> connections_;
};

}  // namespace fanfold::detail
