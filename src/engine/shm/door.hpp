#pragma once

#include "engine/shm/hall.hpp"

namespace fanfold::detail {

/// The listening socket that bears a job's name. Every member holds the same one and answers at it, so the
/// name lasts exactly as long as any of them. A forked child does not hold it.
class Door {
 public:
  explicit Door(Fd listener);
  Door(const Door&) = delete;
  Door& operator=(const Door&) = delete;
  ~Door();

  int descriptor() const { return listener_.get(); }
  /// Hands the job's files to those of this user who are knocking.
  void answer(Hall& hall) const;

 private:
  Fd listener_;
};

struct Access {
  std::unique_ptr<Hall> hall;
  /// Null for a private job.
  std::unique_ptr<Door> door;
};

/// Starts the job, unless it is running.
std::optional<Access> try_to_found(const Place& place);
/// Asks a running job for its files. Nothing if none answers soon.
std::optional<Access> knock(const std::string& job);

}  // namespace fanfold::detail
