#pragma once

#include "transport/mesh.hpp"

// The refusals of `join`, which read the same on every engine.
namespace fanfold::detail {

/// Throws unless the place fits a job that was started with this size and mode.
void check_terms(const JoinSpec& place, unsigned size, OnLoss on_loss);

/// `holder` is here, or was lost.
[[noreturn]] void throw_rank_taken(const JoinSpec& place, const Identity& holder, Presence presence);
[[noreturn]] void throw_job_ended(const JoinSpec& place);

/// What a join can wait for.
enum class Awaited : std::uint8_t { job, end_of_earlier_job, admission };
[[noreturn]] void throw_join_timeout(const JoinSpec& place, const Deadline& deadline, Awaited awaited);
[[noreturn]] void throw_join_timeout(const JoinSpec& place, const Deadline& deadline,
                                     const std::vector<unsigned>& ranks);

/// Whether any process that a launcher on this machine started as a first member is still running.
bool launch_is_running(const JoinSpec& place);
Role role_of_rank(const JoinSpec& place, unsigned rank, unsigned size);

}  // namespace fanfold::detail
