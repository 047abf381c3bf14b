#pragma once

#include <gmock/gmock.h>

#include <string>
#include <string_view>

#include "fanfold/error.hpp"

namespace fanfold::detail {

/// The message of the `InvalidInput` that `action` throws.
template <class Action>
std::string refusal_of(Action action) {
  try {
    action();
  } catch (const InvalidInput& error) {
    return error.what();
  }
  return "(accepted)";
}

/// UTF-16 or UTF-32, as a file holds it.
template <class Unit>
std::string wide_bytes(const Unit* content, bool big_endian = false) {
  std::string bytes;
  for (const Unit unit : std::basic_string_view(content)) {
    for (std::size_t index = 0; index < sizeof(Unit); ++index) {
      bytes += static_cast<char>(unit >> (8 * (big_endian ? sizeof(Unit) - 1 - index : index)));
    }
  }
  return bytes;
}

}  // namespace fanfold::detail
