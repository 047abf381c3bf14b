#include "launch/dmlc/json_protocol.hpp"

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "os/network.hpp"

namespace fanfold::detail {
namespace {

using Json = nlohmann::json;

enum class JsonCommand : std::uint8_t { start = 1, shutdown, error, print };

/// A worker exits when it receives this number on its error port.
constexpr std::int32_t exit_command = 1;

Json object_in(const std::string& message) {
  Json parsed = Json::parse(message, nullptr, false);
  if (!parsed.is_object())
    throw InvalidInput(fmt::format("it sent {}, which is no JSON object", excerpt(message)));
  return parsed;
}

std::int64_t integer_at(const Json& object, const char* key, std::int64_t min, std::int64_t max) {
  const auto found = object.find(key);
  // As a signed number, a huge unsigned one would wrap into the range.
  const bool is_integer = found != object.end() && found->is_number_integer() &&
                          !(found->is_number_unsigned() && found->get<std::int64_t>() < 0);
  if (!is_integer || found->get<std::int64_t>() < min || found->get<std::int64_t>() > max)
    throw InvalidInput(fmt::format("its \"{}\" is not an integer from {} to {}", key, min, max));
  return found->get<std::int64_t>();
}

std::string text_at(const Json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end() || !found->is_string())
    throw InvalidInput(fmt::format("its \"{}\" is not a string", key));
  return found->get<std::string>();
}

}  // namespace

TrackerClients JsonProtocol::on_data(const std::shared_ptr<TrackerClient>& client) {
  TrackerClient::Reader in(*client);
  const std::string first = in.text();
  const std::string second = in.text();
  if (!in.finish()) return {};
  const Json worker = object_in(first);
  const Json command = object_in(second);
  const std::int64_t rank = integer_at(worker, "rank", -1, size_ - 1);
  client->task_id = text_at(worker, "task_id");
  client->stage = TrackerClient::Stage::finished;

  switch (static_cast<JsonCommand>(integer_at(command, "cmd", 1, 4))) {
    case JsonCommand::start:
      client->port = static_cast<unsigned>(integer_at(command, "port", 1, 65535));
      client->error_port = static_cast<unsigned>(integer_at(command, "error_port", 1, 65535));
      admit(client);
      break;
    case JsonCommand::shutdown:
      log_.debug(fmt::format("rank {} has finished", rank));
      break;
    case JsonCommand::print:
      log_.print(text_at(command, "msg"));
      break;
    case JsonCommand::error:
      if (rank < 0 || group_.empty() || group_[rank]->address != client->address ||
          group_[rank]->task_id != client->task_id)
        throw InvalidInput("it reported an error, but is no member of the group");
      log_.warn(fmt::format("rank {} reports an error: {}", rank, text_at(command, "msg")));
      return end_all_but(rank);
  }
  return {};
}

void JsonProtocol::admit(const std::shared_ptr<TrackerClient>& client) {
  client->send(Json{{"world_size", size_}}.dump());
  TrackerClients group = pending_.admit(client, log_);
  if (group.empty()) return;
  group_ = std::move(group);
  for (unsigned rank = 0; rank < size_; ++rank) {
    TrackerClient& member = *group_[rank];
    const unsigned next = (rank + 1) % size_;
    log_.debug(fmt::format("task {} at {} is rank {}", excerpt(member.task_id), member.address, rank));
    member.send(Json{{"host", group_[next]->address}, {"port", group_[next]->port}, {"rank", next}}.dump());
    member.stage = TrackerClient::Stage::finished;
  }
}

TrackerClients JsonProtocol::end_all_but(std::int64_t rank) {
  TrackerClients outgoing;
  for (const auto& member : group_) {
    if (member == group_[rank] || member->error_port == 0) continue;
    BufferedStream stream(start_connecting(member->address, std::exchange(member->error_port, 0)));
    outgoing.push_back(std::make_shared<TrackerClient>(
        TrackerClient{std::move(stream), member->address, TrackerClient::Stage::finished}));
    outgoing.back()->send(exit_command);
  }
  return outgoing;
}

}  // namespace fanfold::detail
