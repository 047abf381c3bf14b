#pragma once

#include <span>
#include <string>

namespace fanfold::detail {

/// Tells a map that it runs inside its batch job, and names that job's folder.
inline constexpr const char* batch_folder_variable = "FANFOLD_BATCH_FOLDER";
/// How many runners it is to have on each host, unless it says itself.
inline constexpr const char* batch_workers_variable = "FANFOLD_BATCH_WORKERS";

/// Does all of `fanfold batch`, whose three roles only Fanfold itself calls:
///
///     login agent                       answers a caller, on the login node
///     job wrapper FOLDER ATTEMPT      is the batch job: it starts the processes, and records how they end
///     rank FOLDER [WORKERS]       becomes one of these processes
int run_batch_role(std::span<const std::string> arguments);

}  // namespace fanfold::detail
