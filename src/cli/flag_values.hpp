#pragma once

#include <string_view>

#include "run/run.hpp"

namespace fanfold::detail {

// Each reads the value of a flag, and throws `InvalidInput` with what it should be.

std::int64_t parse_integer(std::string_view value, std::int64_t least, std::int64_t max_count);
double parse_target(std::string_view value);
/// Seconds, or parts with units, as in "1h30m".
Duration parse_duration(std::string_view value);
std::int64_t parse_jobs(std::string_view value);
HaltRule parse_halt(std::string_view value);
FoldSpec parse_fold(std::string_view value);
std::string parse_encoding(const std::string& value);

}  // namespace fanfold::detail
