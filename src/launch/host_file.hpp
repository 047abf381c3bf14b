// Reads host files in the formats of Open MPI, MPICH and dmlc-submit, and assigns ranks to the hosts.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace fanfold::detail {

/// The limit is generous because PBS and LSF write one line for each core.
inline constexpr std::size_t largest_host_file = 64U << 20U;
/// Throws `InvalidInput` if `size` exceeds `largest_host_file`.
void check_host_file_size(std::size_t size, const std::string& name);

struct Host {
  /// Includes the `user@` prefix, if the file gives one.
  std::string name;
  unsigned slots = 1;
  std::optional<unsigned> max_slots;
  std::optional<unsigned> ssh_port;

  bool operator==(const Host&) const = default;
};

/// What `h1:2` means: two slots to MPICH, and a port to dmlc-submit's ssh.
enum class NumberAfterHost : bool { slots, port };

/// Accepts Open MPI's and MPICH's syntax. With `NumberAfterHost::slots`, the slots of several lines for one
/// host are added. Throws `InvalidInput` with the number of the offending line.
std::vector<Host> parse_host_file(std::string content, const std::string& name, NumberAfterHost number,
                                  const std::string& encoding = {});
std::vector<Host> read_host_file(const std::string& path, NumberAfterHost number,
                                 const std::string& encoding = {});

/// Returns each rank's index in `hosts`. The hosts' slots are filled in order, in several passes if there are
/// more ranks than slots. A host's ranks are consecutive, because that is the only layout that ssh, mpirun
/// and srun can all express.
std::vector<std::size_t> fill_slots(const std::vector<Host>& hosts, unsigned ranks);

}  // namespace fanfold::detail
