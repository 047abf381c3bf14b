// Joins a job on whichever engine the user has chosen.
#pragma once

#include "transport/engine.hpp"
#include "transport/mesh.hpp"

namespace fanfold::detail {

/// Enters a job on the engine that `choose_engine` chooses.
Admission enter_job(const std::optional<std::string>& engine, const JoinSpec& spec, Deadline& deadline,
                    const std::optional<Communicator>& comm = std::nullopt);

}  // namespace fanfold::detail
