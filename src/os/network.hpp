#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"

// TCP sockets that never block. Addresses are numeric.
namespace fanfold::detail {

/// Empty if the port is taken. Port 0 is any free one. With `reuse`, connections that have just closed do not
/// take it.
Fd bind_tcp(const std::string& address, unsigned port, bool reuse = false);
/// On every address of this machine, at any free port.
Fd listen_everywhere();
void start_listening(const Fd& bound);
unsigned port_of(const Fd& socket);

/// It becomes writable once it has connected or failed. Empty if it has failed already.
Fd start_connecting(const std::string& address, unsigned port);

struct Caller {
  Fd socket;
  std::string address;
};
std::optional<Caller> accept_caller(const Fd& listener);

bool is_loopback(std::string_view address);
/// Those at which another machine might reach this one, IPv4 first.
std::vector<std::string> own_addresses();
/// Of a name or an address, IPv4 if there is one.
std::optional<std::string> resolve_host(const std::string& name);

}  // namespace fanfold::detail
