// Writes to a path that the user has named. Symbolic links, FIFOs and devices are treated as the shell's `>`
// treats them.
#pragma once

#include <filesystem>
#include <string>

#include "fanfold/bytes.hpp"

namespace fanfold::detail {

/// The absolute path that symbolic links lead to. The file need not exist.
std::filesystem::path link_target(const std::string& path);

/// Whether the path leads to a FIFO, a device or an open descriptor, which can only be written in place.
bool is_stream(const std::string& path);

/// Throws unless `write_output_file` can write there.
void check_writable(const std::string& path);

/// Replaces the file that the path leads to atomically, or writes into a stream.
void write_output_file(const std::string& path, ByteView content, bool durable = true);

/// NAME.partial.EXT for NAME.EXT.
std::string partial_path(std::string path);

}  // namespace fanfold::detail
