#pragma once

#include "base/packet.hpp"
#include "staging/sent_files.hpp"

namespace fanfold::detail {

/// Where a job's tasks find their files and write their own.
struct StagingSpec {
  /// Without the files' content.
  void write(PacketWriter& out) const;
  static StagingSpec read(PacketReader& in);

  SentFiles inputs;
  /// Whether `inputs.home` is a copy on this host, in which tasks then start.
  bool is_staged = false;
  /// Where each attempt gets a folder. Empty without `task_dirs`.
  std::string attempts;
  /// Whether the coordinator cannot see that place, so that folders travel with their results.
  bool sends_back = false;
  /// Whether a journal will vouch for the folders.
  bool is_durable = false;
};

}  // namespace fanfold::detail
