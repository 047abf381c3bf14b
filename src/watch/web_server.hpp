#pragma once

#include <list>
#include <string>

#include "base/function_ref.hpp"
#include "os/poller.hpp"

namespace fanfold::detail {

/// Answers GET on loopback, one request to a connection, and only with its token. It never waits for a
/// client.
class WebServer {
 public:
  /// Port 0 is any free one. Throws `InvalidInput` if the port is taken.
  explicit WebServer(unsigned port);

  struct Response {
    std::string_view status = "200 OK";
    std::string_view type = "text/plain; charset=utf-8";
    std::string body;
  };

  /// With the token.
  std::string url() const;
  void watch(Poller& poller) const;
  /// `answer` gets a path, such as "/state".
  void serve(const Poller& poller, FunctionRef<Response(std::string_view path)> handler);
  /// To the head of one request.
  Response respond(std::string_view request, FunctionRef<Response(std::string_view path)> handler) const;

 private:
  struct HttpConnection {
    Fd socket;
    TimePoint last_active;
    std::string request;
    std::string response;
    std::size_t sent = 0;
  };

  /// False once the visit is over.
  bool advance(HttpConnection& connection, FunctionRef<Response(std::string_view path)> handler) const;

  Fd listener_;
  std::string token_;
  std::list<HttpConnection> connections_;
};

}  // namespace fanfold::detail
