// The tracker's side of the JSON protocol, which XGBoost uses from version 2.1 on.
#pragma once

#include "launch/dmlc/client.hpp"

namespace fanfold::detail {

/// The tracker tells each worker its successor in a ring. The workers make all other connections themselves.
class JsonProtocol {
 public:
  JsonProtocol(unsigned size, const TrackerLog& log) : size_(size), log_(log), pending_(size) {}

  /// Tells the two protocols apart by the first eight bytes after the magic number. Here they are a size and
  /// the start of a JSON object; a classic client sends its rank and world size.
  static bool matches(std::string_view opening) { return opening[4] == '{' && opening[6] != '\0'; }

  /// Handles a client's opening message, once all of it has arrived. Throws `InvalidInput` if it is
  /// malformed. After a worker reports an error, returns new connections that tell the other workers to exit;
  /// the caller must flush them.
  TrackerClients on_data(const std::shared_ptr<TrackerClient>& client);
  PendingWorkers& pending() { return pending_; }
  bool has_formed_group() const { return !group_.empty(); }

 private:
  void admit(const std::shared_ptr<TrackerClient>& client);
  TrackerClients end_all_but(std::int64_t rank);

  unsigned size_;
  const TrackerLog& log_;
  PendingWorkers pending_;
  TrackerClients group_;
};

}  // namespace fanfold::detail
