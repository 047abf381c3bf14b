#include "base/settings.hpp"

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
  const std::optional<std::int64_t> number = parse_number<std::int64_t>(*given);
  if (!number) {
    throw InvalidInput(fmt::format("{} must be a whole number, not {}", name, excerpt(*given)));
  }
  return number;
}

Duration liveness_period() {
  const std::string given = setting("FANFOLD_LIVENESS").value_or("30");
  const double seconds = parse_number<double>(given).value_or(0);
  if (!(seconds > 0)) {
    throw InvalidInput(
        fmt::format("FANFOLD_LIVENESS is {}: give a number of seconds above 0", excerpt(given)));
  }
  return from_seconds(seconds);
}

}  // namespace fanfold::detail
