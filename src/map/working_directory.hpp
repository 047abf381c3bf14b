#pragma once

#include <string>

// Tasks start in their caller's directory. A system call per task would double the cost of the fastest ones,
// so a runner remembers where it is.
namespace fanfold::detail {

/// Empty if it has been removed.
std::string current_directory();

/// Does nothing for an empty path, or for the one that was entered last.
void enter_directory(const std::string& path);

/// For a host that may not share the caller's files: from now on, the present directory stands in for one
/// that does not exist.
void tolerate_missing_directories();

/// Says that the directory may have been changed by other means.
void forget_directory();

}  // namespace fanfold::detail
