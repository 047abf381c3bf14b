#pragma once

#include <cstddef>

namespace fanfold::detail {

/// `memcpy` into or out of memory that another core has just used. The C library's string instructions were
/// measured three times slower there than plain vector moves.
void copy_between_cores(std::byte* to, const std::byte* from, std::size_t size);

}  // namespace fanfold::detail
