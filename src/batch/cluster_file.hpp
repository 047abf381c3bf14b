// Reads a cluster file, which says where and how to submit batch jobs. docs/cluster-file.md has its keys.
#pragma once

#include "batch/resources.hpp"

namespace fanfold::detail {

/// A cluster file: clusterjob's INI, with its placeholders filled in.
struct ClusterFile {
  /// Values from the call, which override those of the file.
  struct Layout {
    std::optional<unsigned> nodes;
    std::optional<unsigned> ppn;
    std::optional<unsigned> threads;
  };

  /// `parse` and `read` throw `InvalidInput` with the file, the line and the cause.
  static ClusterFile parse(std::string content, const std::string& name, const Layout& layout = {},
                           const std::string& encoding = {});
  static ClusterFile read(const std::string& path, const Layout& layout, const std::string& encoding = {});

  std::string backend;
  std::string shell;
  /// The login node. Empty if jobs are submitted on this machine.
  std::string remote;
  std::string ssh;
  /// `rootdir/workdir`, in which the cluster expands `~` and variables.
  std::string directory;
  std::string filename;
  std::string setup;
  std::string python;
  std::string launcher;
  std::string prologue;
  std::string epilogue;
  unsigned max_sleep_seconds = 0;
  Resources resources;
};

/// Seconds, from `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M`, `D-H:M:S` or `D:H:M:S`.
std::optional<std::int64_t> parse_time_limit(std::string_view time);

}  // namespace fanfold::detail
