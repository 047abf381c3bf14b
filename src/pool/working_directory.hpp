#pragma once

#include <string>

// Tasks start in their caller's directory. A system call per task would double the cost of the fastest ones,
// so a runner remembers where it is.
namespace fanfold::detail {

/// Empty if it has been removed.
std::string current_directory();

/// Does nothing for an empty path, or for the one that was entered last.
void enter_directory(const std::string& asked);

/// For a host that may not share the caller's files: from now on, the present directory stands in for one
/// that does not exist.
void tolerate_missing_directories();

/// While a runner is diverted, it stays there, whatever directory is asked for. An empty path ends that.
void divert_directory(const std::string& path);

/// Says that the directory may have been changed by other means.
void forget_directory();

/// In a runner: the copy of the present job's files in which its tasks start, or else empty.
const std::string& staged_directory();
void set_staged_directory(const std::string& path);

}  // namespace fanfold::detail
