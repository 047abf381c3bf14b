#pragma once

#include <span>
#include <string>

// The subcommands for batch jobs. Each returns the exit status.
namespace fanfold::detail {

inline constexpr const char* submit_summary = "Run a command as a batch job, and print the job's handle";

/// Takes what follows `fanfold submit`.
int submit_from_arguments(std::span<const std::string> arguments);

/// Of a job's handle, a run folder, or with neither of every job in `.fanfold`.
int print_status(const std::string& folder, bool as_json);
int print_logs(const std::string& handle);
int cancel_job(const std::string& handle);

}  // namespace fanfold::detail
