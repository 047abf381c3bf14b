#pragma once

#include <optional>
#include <string>
#include <vector>

namespace fanfold::detail {

/// PBS and LSF give a line to each core.
inline constexpr std::size_t largest_host_file = 64U << 20U;
/// Throws `InvalidInput` for a larger one.
void check_host_file_size(std::size_t size, const std::string& name);

struct Host {
  /// With its `user@`, if it has one.
  std::string name;
  unsigned slots = 1;
  std::optional<unsigned> max_slots;
  std::optional<unsigned> ssh_port;

  bool operator==(const Host&) const = default;
};

/// What `h1:2` means: two slots to MPICH, and a port to dmlc-submit's ssh.
enum class NumberAfterHost : bool { slots, port };

/// In Open MPI's or MPICH's spelling. Where numbers are slots, a host's lines add up. Throws `InvalidInput`
/// with the line.
std::vector<Host> parse_host_file(std::string content, const std::string& name, NumberAfterHost number,
                                  const std::string& encoding = {});
std::vector<Host> read_host_file(const std::string& path, NumberAfterHost number,
                                 const std::string& encoding = {});

/// Each rank's host. Hosts are filled in their order, and again if that is not enough. A host's ranks are
/// adjacent, which is the one layout that every launcher can be told.
std::vector<std::size_t> fill_slots(const std::vector<Host>& hosts, unsigned ranks);

}  // namespace fanfold::detail
