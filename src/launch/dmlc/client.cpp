#include "launch/dmlc/client.hpp"

#include <cstring>

#include "base/text.hpp"

namespace fanfold::detail {

std::string_view TrackerClient::Reader::take(std::size_t size) {
  is_short_ = is_short_ || received_.size() - used_ < size;
  return is_short_ ? std::string_view()
                   : std::string_view(received_).substr(std::exchange(used_, used_ + size), size);
}

std::int32_t TrackerClient::Reader::number() {
  std::int32_t number = 0;
  take(sizeof number).copy(reinterpret_cast<char*>(&number), sizeof number);
  return number;
}

std::string TrackerClient::Reader::text() {
  const std::int32_t size = number();
  if (size < 0 || size > max_text_size)
    throw InvalidInput(fmt::format("it announced a text of {} bytes", size));
  return std::string(take(static_cast<std::size_t>(size)));
}

bool TrackerClient::Reader::finish() {
  if (!is_short_) received_.erase(0, std::exchange(used_, 0));
  return !is_short_;
}

void TrackerClient::send(std::int32_t number) {
  stream.write({reinterpret_cast<const char*>(&number), sizeof number});
}

void TrackerClient::send(std::string_view content) {
  send(static_cast<std::int32_t>(content.size()));
  stream.write(content);
}

std::optional<unsigned> PendingWorkers::rank_in(const std::string& task_id) const {
  const std::optional<unsigned> rank = parse_number<unsigned>(task_id);
  return rank && *rank < size_ ? rank : std::nullopt;
}

void PendingWorkers::close(unsigned task, const TrackerLog& log) {
  ended_task_ = task;
  for (const auto& client : std::exchange(waiting_, {})) {
    if (!client->stream.is_closed())
      log.warn(fmt::format("task {} waits for task {}, which has ended", excerpt(client->task_id), task));
    client->stream.close();
  }
}

TrackerClients PendingWorkers::admit(const std::shared_ptr<TrackerClient>& client, const TrackerLog& log) {
  client->stage = TrackerClient::Stage::in_group;
  std::erase_if(waiting_, [](const auto& each) { return each->stream.is_closed(); });
  waiting_.push_back(client);
  if (ended_task_) return close(*ended_task_, log), TrackerClients();

  const std::optional<unsigned> own_rank = rank_in(client->task_id);
  TrackerClients by_rank(size_);
  TrackerClients alike;
  for (const auto& each : waiting_) {
    const std::optional<unsigned> rank = rank_in(each->task_id);
    if (rank) by_rank[*rank] = each;
    if (rank == own_rank) alike.push_back(each);
  }
  if (own_rank && alike.size() == 2) log.warn(fmt::format("two workers have the task id {}", *own_rank));
  std::ranges::stable_sort(alike, {},
                           [](const auto& each) { return std::tie(each->address, each->task_id); });
  TrackerClients group = std::ranges::find(by_rank, nullptr) == by_rank.end() ? by_rank : alike;
  if (group.size() < size_) return {};
  std::erase_if(waiting_, [&](const auto& each) { return std::ranges::find(group, each) != group.end(); });
  return group;
}

}  // namespace fanfold::detail
