#pragma once

#include "transport/mesh.hpp"

namespace fanfold::detail {

/// The engine to use: the one given, else `FANFOLD_ENGINE`, else "shm". Throws `InvalidInput` if this version
/// lacks it.
std::string choose_engine(const std::optional<std::string>& given);

/// Enters a job on the engine that `choose_engine` chooses.
Admission enter_job(const std::optional<std::string>& engine, const JoinSpec& place, Deadline& deadline,
                    const std::optional<Communicator>& comm = std::nullopt);

}  // namespace fanfold::detail
