#include "launch/remote/channel.hpp"

#include <sstream>

#include "base/settings.hpp"
#include "base/text.hpp"

namespace fanfold::detail {
namespace {

/// What a login script prints comes before this, and is skipped.
constexpr std::string_view start_of_channel = "\n<fanfold shepherd>\n";

}  // namespace

void ShepherdHello::write(PacketWriter& out) const {
  out.put_text(host);
  out.put(rank);
  out.put_text(launcher_address);
}

ShepherdHello ShepherdHello::read(PacketReader& in) {
  return {in.string(), in.get<std::int64_t>(), in.string()};
}

void ShepherdTerms::write(PacketWriter& out) const {
  out.put_size(command.size());
  for (const std::string& word : command) out.put_text(word);
  out.put_text(directory);
  put_variables(out, variables);
  out.put(liveness);
  out.put(leaving);
}

ShepherdTerms ShepherdTerms::read(PacketReader& in) {
  std::vector<std::string> command(in.size());
  for (std::string& word : command) word = in.string();
  return {std::move(command), in.string(), get_variables(in), in.get<Duration>(), in.get<Leaving>()};
}

std::string Summons::encode() const {
  std::string encoded = text("{}/{}/{}/{}", key, port, rank_variable, host);
  for (const std::string& address : addresses) encoded += "/" + address;
  return encoded;
}

Summons Summons::decode(const std::string& encoded) {
  std::vector<std::string> parts;
  std::istringstream in(encoded);
  for (std::string part; std::getline(in, part, '/');) parts.push_back(part);
  parts.resize(std::max<std::size_t>(parts.size(), 4));
  return {parts[0],
          static_cast<unsigned>(std::strtoul(parts[1].c_str(), nullptr, 10)),
          parts[2],
          parts[3],
          {parts.begin() + 4, parts.end()}};
}

void put_variables(PacketWriter& out, const Variables& variables) {
  out.put_size(variables.size());
  for (const auto& [name, value] : variables) {
    out.put_text(name);
    out.put_text(value);
  }
}

Variables get_variables(PacketReader& in) {
  Variables variables;
  for (std::uint64_t left = in.size(); left > 0; --left) {
    const std::string name = in.string();
    variables[name] = in.string();
  }
  return variables;
}

Channel::Channel(Conduit conduit) : conduit_(std::move(conduit)) { conduit_.write(start_of_channel); }

void Channel::send_message(ByteView message) {
  const auto size = static_cast<std::uint32_t>(message.size());
  conduit_.write(chars_of(std::as_bytes(std::span(&size, 1))));
  conduit_.write(chars_of(message));
  last_sent_ = Clock::now();
}

void Channel::watch(Poller& poller, Duration liveness) {
  const Duration period = liveness / beats_per_period;
  if (has_found_start_ && Clock::now() - last_sent_ >= period) send(Word::beat);
  poller.wake_within(std::min(period, Stopwatch::longest_step));
  conduit_.watch(poller);
}

void Channel::serve(const Poller& poller) {
  if (conduit_.serve(poller)) silence_.reset();
}

std::optional<PacketReader> Channel::next() {
  std::string& received = conduit_.received();
  if (!has_found_start_) {
    const std::size_t start = received.find(start_of_channel);
    has_found_start_ = start != std::string::npos;
    received.erase(0, has_found_start_
                          ? start + start_of_channel.size()
                          : received.size() - std::min(received.size(), start_of_channel.size()));
  }
  std::uint32_t size = 0;
  if (!has_found_start_ || received.size() < sizeof size) return std::nullopt;
  std::memcpy(&size, received.data(), sizeof size);
  if (received.size() - sizeof size < size) return std::nullopt;
  PacketReader message({Blob::copy(bytes_of(std::string_view(received).substr(sizeof size, size))), {}});
  received.erase(0, sizeof size + size);
  return message;
}

}  // namespace fanfold::detail
