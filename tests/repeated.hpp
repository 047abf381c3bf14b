#pragma once

#include <string>
#include <string_view>

namespace fanfold::detail {

inline std::string repeated(std::string_view piece, std::size_t times) {
  std::string whole;
  for (; times > 0; --times) whole += piece;
  return whole;
}

}  // namespace fanfold::detail
