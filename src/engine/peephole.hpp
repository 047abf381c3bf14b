#pragma once

#include <vector>

#include "engine/mesh.hpp"

namespace fanfold::detail {

/// A look at one shelf of a running job, from outside. No member hears of it, or waits for it.
class Peephole {
 public:
  virtual ~Peephole() = default;

  struct Seat {
    Identity identity;
    Presence presence = Presence::here;
    /// Whether it is a newcomer that the group has yet to admit.
    bool is_waiting = false;
    bool is_sealed = false;
    /// The body of its latest entry, read after the rest.
    std::optional<Blob> entry;
  };
  struct Glimpse {
    /// The answer to `Shelf::Question::kind`. Empty while there is no such shelf.
    std::string kind;
    std::vector<Seat> seats;
  };

  /// It can still be called for a while after the job has ended. Nothing once the job is gone.
  virtual std::optional<Glimpse> look() = 0;
};

/// Null if no such job answers by the deadline. Throws `InvalidInput` for an engine that has no way in.
std::unique_ptr<Peephole> open_peephole(const std::optional<std::string>& engine, const std::string& job,
                                        const std::string& shelf, Deadline& deadline);

}  // namespace fanfold::detail
