#pragma once

#include <vector>

#include "transport/mesh.hpp"

namespace fanfold::detail {

/// A look at one cell store of a running job, from outside. No member hears of it, or waits for it.
class CellObserver {
 public:
  virtual ~CellObserver() = default;

  struct MemberState {
    Identity identity;
    Presence presence = Presence::here;
    /// Whether it is a newcomer that the group has yet to admit.
    bool is_waiting = false;
    bool is_closed = false;
    /// The body of its latest entry, read after the rest.
    std::optional<Blob> entry;
  };
  struct CellSnapshot {
    /// The answer to `CellStore::Property::kind`. Empty while there is no such cell store.
    std::string kind;
    std::vector<MemberState> member_states;
  };

  /// It can still be called for a while after the job has ended. Nothing once the job is gone.
  virtual std::optional<CellSnapshot> snapshot() = 0;
};

/// Null if no such job answers by the deadline. Throws `InvalidInput` for an engine that has no way in.
std::unique_ptr<CellObserver> open_cell_observer(const std::optional<std::string>& engine,
                                                 const std::string& job, const std::string& cell_store,
                                                 Deadline& deadline);

}  // namespace fanfold::detail
