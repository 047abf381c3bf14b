#include "base/settings.hpp"

#include <charconv>
#include <cstdlib>

#include "base/text.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {

std::optional<std::string> setting(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<std::int64_t> number_setting(const char* name) {
  const std::optional<std::string> given = setting(name);
  if (!given) return std::nullopt;
  std::int64_t number = 0;
  const char* end = given->data() + given->size();
  if (const auto read = std::from_chars(given->data(), end, number);
      read.ec != std::errc() || read.ptr != end) {
    throw InvalidInput(text("{} must be a whole number, not {}", name, excerpt(*given)));
  }
  return number;
}

Duration liveness_period() {
  const std::string given = setting("FANFOLD_LIVENESS").value_or("30");
  const char* end = given.data() + given.size();
  double seconds = 0;
  if (std::from_chars(given.data(), end, seconds).ptr != end || !(seconds > 0)) {
    throw InvalidInput(text("FANFOLD_LIVENESS is {}: give a number of seconds above 0", excerpt(given)));
  }
  return from_seconds(seconds);
}

}  // namespace fanfold::detail
