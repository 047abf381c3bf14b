#pragma once

#include <string>

#include "value/encoding.hpp"

namespace fanfold::detail {

inline std::string hex(ByteView bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string result;
  for (const std::byte byte : bytes) {
    result += digits[std::to_integer<unsigned>(byte) / 16];
    result += digits[std::to_integer<unsigned>(byte) % 16];
  }
  return result;
}

/// Equal only for small values of the same kinds and bits.
inline std::string bits(const Value& value) { return hex(encode(value).body.view()); }

/// Text with a period that divides no buffer's size, so that a misplaced piece shows.
inline std::string patterned_text(std::size_t size) {
  std::string result = "abcdefghijklmnopqrstuvw";
  result.reserve(size);
  while (result.size() < size) result.append(result, 0, size - result.size());
  result.resize(size);
  return result;
}

}  // namespace fanfold::detail
