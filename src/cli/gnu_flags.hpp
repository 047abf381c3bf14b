// Advice for users of GNU parallel who give `fanfold map` a flag that it lacks.
#pragma once

#include <string_view>

namespace fanfold::detail {

/// Throws `InvalidInput` if `flag` is a flag of GNU parallel, with what to use instead where that is known.
void refuse_gnu_flag(std::string_view flag);

}  // namespace fanfold::detail
