#pragma once

#include "launch/dmlc/client.hpp"

namespace fanfold::detail {

/// The tracker's side of XGBoost 2.1 and later. Each worker learns of its successor in a ring, and they do
/// the rest.
class JsonProtocol {
 public:
  JsonProtocol(unsigned size, const TrackerLog& log) : size_(size), log_(log), pending_(size) {}

  /// From a client's first eight bytes after the magic number. A classic one's are its rank and size.
  static bool matches(std::string_view opening) { return opening[4] == '{' && opening[6] != '\0'; }

  /// Reads a client's opening, if it is whole. Throws `InvalidInput` for one that is malformed. Returns the
  /// connections that it has opened, on which something is still to be sent.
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
