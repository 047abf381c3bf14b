#pragma once

#include <string_view>

namespace fanfold::detail {

/// Throws `InvalidInput` for a flag that `fanfold map` lacks. It says whether GNU parallel has the flag, and
/// what to use instead.
[[noreturn]] void refuse_flag(std::string_view flag);

}  // namespace fanfold::detail
