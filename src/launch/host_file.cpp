#include "launch/host_file.hpp"

#include <algorithm>
#include <map>
#include <sstream>

#include "base/files.hpp"
#include "base/text.hpp"
#include "fanfold/error.hpp"
#include "table/charset.hpp"

namespace fanfold::detail {
namespace {

constexpr unsigned max_host_number = 65535;
constexpr std::size_t max_host_line = 4096;
constexpr std::size_t max_hosts = 1'000'000;

unsigned host_number(std::string_view what, std::string_view digits) {
  const unsigned number = parse_number<unsigned>(digits).value_or(0);
  if (number < 1 || number > max_host_number)
    throw InvalidInput(
        fmt::format("{} must be a number from 1 to {}, not {}", what, max_host_number, excerpt(digits)));
  return number;
}

/// Splits at white space, except around `=`, so that `slots = 2` becomes one word.
std::vector<std::string> words_of_line(std::string line) {
  line.resize(std::min(line.find('#'), line.size()));
  if (line.size() > max_host_line)
    throw InvalidInput(fmt::format("the line is longer than {} bytes; give one host a line", max_host_line));
  constexpr std::string_view no_break_space = "\u00A0";
  for (std::size_t at = 0; (at = line.find(no_break_space, at)) != std::string::npos;)
    line.replace(at, no_break_space.size(), "  ");
  std::vector<std::string> words;
  std::istringstream in(line);
  for (std::string word; in >> word;) {
    if (words.empty() || !(word.starts_with('=') || words.back().ends_with('='))) words.emplace_back();
    words.back() += word;
  }
  return words;
}

// The name goes on the command line of ssh, mpirun or srun, where a leading dash would start an option and a
// comma would separate hosts.
void check_host_name(const std::string& name) {
  const auto is_allowed = [](char each) {
    return std::isalnum(static_cast<unsigned char>(each)) != 0 ||
           std::string_view("._-@:%").find(each) != std::string_view::npos;
  };
  if (name.empty() || name.front() == '-' || name.back() == '@' || name.find("@-") != std::string::npos ||
      !std::ranges::all_of(name, is_allowed)) {
    throw InvalidInput(fmt::format("{} is no host name; give one host a line", excerpt(name)));
  }
}

Host parse_host(const std::string& word, NumberAfterHost meaning) {
  Host host{word};
  std::optional<std::string> number;
  if (const std::size_t end = word.find("]:"); word.starts_with('[') && end != std::string::npos) {
    host.name = word.substr(1, end - 1);
    number = word.substr(end + 2);
  } else if (word.starts_with('[') && word.ends_with(']')) {
    host.name = word.substr(1, word.size() - 2);
  } else if (std::ranges::count(word, ':') == 1) {  // several colons mean an IPv6 address
    host.name = word.substr(0, word.find(':'));
    number = word.substr(host.name.size() + 1);
  }
  check_host_name(host.name);
  if (number && meaning == NumberAfterHost::port) host.ssh_port = host_number("the port", *number);
  if (number && meaning == NumberAfterHost::slots) host.slots = host_number("the slots", *number);
  return host;
}

void take_host_option(const std::string& word, Host& host) {
  const std::size_t equals = word.find('=');
  const std::string key = equals == std::string::npos ? "" : word.substr(0, equals);
  const std::string value = word.substr(equals + 1);
  if (key == "slots" || key == "cpu" || key == "count") {
    host.slots = host_number(key, value);
  } else if (key == "max_slots" || key == "max-slots") {
    host.max_slots = host_number(key, value);
  } else if (key == "port") {
    host.ssh_port = host_number(key, value);
  } else if (key == "user" || key == "username") {
    check_host_name(host.name = value + "@" + host.name);
  } else if (key != "ifhn" && key != "binding") {  // MPICH's options, which do not affect the assignment
    throw InvalidInput(fmt::format("{} is not understood; write `host slots=N` or `host:N`", excerpt(word)));
  }
}

}  // namespace

void check_host_file_size(std::size_t size, const std::string& name) {
  if (size > largest_host_file)
    throw InvalidInput(fmt::format("{}: the file is larger than 64 MiB; check that it is a host file", name));
}

std::vector<Host> parse_host_file(std::string content, const std::string& name, NumberAfterHost number,
                                  const std::string& encoding) {
  check_host_file_size(content.size(), name);
  std::vector<Host> hosts;
  std::map<std::pair<std::string, std::optional<unsigned>>, std::size_t> positions;
  std::istringstream lines(decode_text_file(std::move(content), name, encoding));
  std::size_t line_number = 0;
  for (std::string line; ++line_number, std::getline(lines, line);) {
    if (line.empty()) continue;
    Host host;
    try {
      const std::vector<std::string> words = words_of_line(line);
      if (words.empty()) continue;
      host = parse_host(words.front(), number);
      for (auto word = words.begin() + 1; word != words.end(); ++word) take_host_option(*word, host);
    } catch (const InvalidInput& error) {
      throw InvalidInput(fmt::format("{}:{}: {}", name, line_number, error.what()));
    }
    const auto [position, is_new] = positions.try_emplace({host.name, host.ssh_port}, hosts.size());
    if (is_new || number == NumberAfterHost::port) {
      if (hosts.size() == max_hosts)
        throw InvalidInput(
            fmt::format("{}:{}: the file names more than {} hosts", name, line_number, max_hosts));
      hosts.push_back(std::move(host));
      continue;
    }
    Host& earlier = hosts[position->second];
    earlier.slots = std::min(earlier.slots + host.slots, max_host_number + 1);
    if (host.max_slots) earlier.max_slots = host.max_slots;
  }
  if (hosts.empty()) throw InvalidInput(fmt::format("{}: it names no host", name));
  return hosts;
}

std::vector<Host> read_host_file(const std::string& path, NumberAfterHost number,
                                 const std::string& encoding) {
  return parse_host_file(read_file(path, largest_host_file), path, number, encoding);
}

std::vector<std::size_t> fill_slots(const std::vector<Host>& hosts, unsigned ranks) {
  std::vector<unsigned> counts(hosts.size());
  for (unsigned left = ranks; left > 0;) {
    const unsigned left_before = left;
    for (std::size_t at = 0; at < hosts.size(); ++at) {
      const unsigned taken =
          std::min({left, hosts[at].slots, hosts[at].max_slots.value_or(ranks) - counts[at]});
      counts[at] += taken;
      left -= taken;
    }
    if (left == left_before)
      throw InvalidInput(
          fmt::format("the host file's max_slots allow {} of the {} processes", ranks - left, ranks));
  }
  std::vector<std::size_t> placement;
  for (std::size_t at = 0; at < hosts.size(); ++at) placement.insert(placement.end(), counts[at], at);
  return placement;
}

}  // namespace fanfold::detail
