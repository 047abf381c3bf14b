#include "transport/secrets.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace fanfold::detail {
namespace {

constexpr std::size_t nowhere = std::string_view::npos;

struct Secret {
  std::size_t start = 0;
  std::size_t size = 0;
};

// A password needs no escapes, so it may reach to the last @.
Secret find_secret(std::string_view words) {
  constexpr std::string_view key = "FANFOLD_KEY=";
  if (const std::size_t at = words.find(key); at != nowhere)
    return {at + key.size(), words.size() - at - key.size()};
  const std::size_t url = std::min(words.find("redis://"), words.find("rediss://"));
  const std::size_t end = words.rfind('@');
  if (url == nowhere || end == nowhere || end < url) return {};
  const std::size_t user = words.find("://", url) + 3;
  const std::size_t colon = words.find(':', user);
  const std::size_t start = colon < end ? colon + 1 : user;
  return {start, end - start};
}

}  // namespace

std::string without_secrets(std::string words) {
  const Secret secret = find_secret(words);
  if (secret.size > 0) words.replace(secret.start, secret.size, "***");
  return words;
}

void hide_secrets(int argc, char** argv) {
  bool is_assignment = false;
  for (char* word : std::span(argv, static_cast<std::size_t>(argc))) {
    constexpr std::string_view flag = "--env=";
    const std::string_view whole = word;
    const std::size_t equals = whole.find('=', whole.starts_with(flag) ? flag.size() : 0);
    if ((std::exchange(is_assignment, whole == "--env") || whole.starts_with(flag)) && equals != nowhere)
      std::fill(word + equals + 1, word + whole.size(), '*');
    const Secret secret = find_secret(word);
    std::fill_n(word + secret.start, secret.size, '*');
  }
}

}  // namespace fanfold::detail
