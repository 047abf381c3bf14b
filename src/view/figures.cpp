#include "view/figures.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/settings.hpp"
#include "base/text.hpp"

namespace fanfold::detail {
namespace {

/// The power of ten of the leading digit, once the number is rounded to two digits.
int exponent_of(double number) {
  const std::string digits = text("{:.1e}", number);
  return std::stoi(digits.substr(digits.find('e') + 1));
}

std::string plain_number(double number) {
  if (std::isnan(number)) return "nan";
  // An integer, such as a count, reads best whole.
  const bool whole = std::abs(number) < 1e15 && number == std::floor(number);
  return whole ? text("{:.0f}", number) : text("{:.6g}", number);
}

std::string with_error(double value, double error, std::string_view sign) {
  constexpr int most_digits = 15;
  const int last_place = exponent_of(error) - 1;
  const int first_place = exponent_of(std::max(std::abs(value), error));
  if (first_place - last_place > most_digits || first_place < -300) {
    return text("{:.{}g} {} {:.1e}", value, most_digits, sign, error);
  }
  if (first_place >= -4 && first_place <= 6) {
    const int decimals = std::max(0, -last_place);
    return text("{:.{}f} {} {:.{}f}", value, decimals, sign, error, decimals);
  }
  const double scale = std::pow(10.0, first_place);
  const int decimals = first_place - last_place;
  return text("({:.{}f} {} {:.{}f})e{}", value / scale, decimals, sign, error / scale, decimals, first_place);
}

}  // namespace

Charset locale_charset() {
  for (const char* variable : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const auto locale = setting(variable);
    if (!locale) continue;
    std::string letters;
    for (const char letter : *locale) {
      if (letter != '-') letters += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    }
    return letters.find("utf8") == std::string::npos ? Charset::ascii : Charset::utf8;
  }
  return Charset::ascii;
}

std::string format_count(Index count) {
  std::string digits = std::to_string(count);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string format_position(const Progress& progress) {
  const Index ended = progress.done + progress.failed;
  if (!progress.total) return format_count(ended);
  // Rounded down, so that 100% means all.
  const Index percent = ended >= *progress.total ? 100 : ended * 100 / *progress.total;
  return text("{}/{} ({}%)", format_count(ended), format_count(*progress.total), percent);
}

std::string format_duration(double seconds) {
  constexpr long minute = 60;
  constexpr long hour = 60 * minute;
  constexpr long day = 24 * hour;
  if (std::isnan(seconds)) return "?";
  if (seconds >= 1000 * day) return ">999d";
  const long whole = std::lround(std::max(seconds, 0.0));
  if (whole < minute) return text("{}s", whole);
  if (whole < hour) return text("{}m{:02}s", whole / minute, whole % minute);
  if (whole < day) return text("{}h{:02}m", whole / hour, whole % hour / minute);
  return text("{}d{:02}h", whole / day, whole % day / hour);
}

std::string format_rate(double per_second) {
  if (!std::isfinite(per_second) || per_second <= 0) return "0/s";
  if (per_second < 1.0 / 60) return text("{:.1f}/h", per_second * 3600);
  if (per_second < 1) return text("{:.1f}/min", per_second * 60);
  std::string_view prefix;
  for (const std::string_view larger : {"k", "M", "G"}) {
    if (per_second < 999.5) break;
    per_second /= 1000;
    prefix = larger;
  }
  const int decimals = static_cast<int>(per_second < 9.995) + static_cast<int>(per_second < 99.95);
  return text("{:.{}f}{}/s", per_second, decimals, prefix);
}

std::string format_estimate(const Estimate& estimate, Charset charset) {
  const std::optional<double> error = estimate.standard_error;
  if (!error || !std::isfinite(*error) || !std::isfinite(estimate.value)) return plain_number(estimate.value);
  const std::string_view sign = charset == Charset::utf8 ? "±" : "+/-";
  if (*error <= 0) return text("{} {} 0", plain_number(estimate.value), sign);
  return with_error(estimate.value, *error, sign);
}

}  // namespace fanfold::detail
