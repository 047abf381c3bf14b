// The server listens on loopback as ever, but gets its requests with no connection.
#include "fuzz/targets.hpp"
#include "watch/web_server.hpp"

namespace fanfold::detail::fuzz {

WebServer::Response respond_to(const WebServer& server, std::string_view request);

// The first $ stands for the token.
void http_request(std::string_view input) {
  static const WebServer server(0);
  static const std::string token = server.url().substr(server.url().find('=') + 1);
  std::string request(input);
  const std::size_t mark = request.find('$');
  if (mark != std::string::npos) request.replace(mark, 1, token);
  const std::string_view status =
      server.respond(request, [](std::string_view /*path*/) { return WebServer::Response{}; }).status;
  if (status != "200 OK") throw Error(std::string(status));
  require(request.starts_with("GET ") && request.find("?token=" + token) < request.find('\r'),
          "only a GET with the token in its first line is answered");
}

}  // namespace fanfold::detail::fuzz
