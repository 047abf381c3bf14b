// A tag that all descendants of a runner inherit, by which they can be found even after they have changed
// their parent, session and environment.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

namespace fanfold::detail {

/// Identifies the runner from which a process descends.
struct ProcessTag {
  /// Shared by the runners of one fork server.
  std::uint32_t family = 0;
  std::uint32_t runner = 0;
};

std::uint32_t fresh_family();

/// Tags this process and all that it will start. Does nothing if a hard limit on file locks forbids it.
void set_process_tag(ProcessTag process_tag);

std::optional<ProcessTag> process_tag_of(pid_t process);

/// Kills every process whose tag has this `family`, even if it has been reparented.
void kill_family(std::uint32_t family);

}  // namespace fanfold::detail
