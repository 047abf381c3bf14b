#pragma once

#include <optional>
#include <string>

namespace fanfold::detail {

/// The engine to use: the one given, else `FANFOLD_ENGINE`, else "shm". Throws `InvalidInput` if this version
/// lacks it.
std::string check_engine(const std::optional<std::string>& given);

}  // namespace fanfold::detail
