#include "launch/dmlc/tracker.hpp"

#include "base/settings.hpp"
#include "base/text.hpp"
#include "os/network.hpp"

namespace fanfold::detail {
namespace {

using Stage = TrackerClient::Stage;

constexpr std::int32_t rabit_magic = 0xff99;
/// Beyond two for each worker. For more, the oldest that has not asked to start must go.
constexpr std::size_t max_idle_clients = 256;
constexpr std::size_t max_accepted_at_once = 64;
/// A whole opening has at most three texts.
constexpr std::size_t max_unread = 4 * std::size_t{TrackerClient::longest_text};

}  // namespace

Tracker::Tracker(Fd listener, unsigned workers, TrackerLog log)
    : listener_(std::move(listener)),
      max_clients_(2 * std::size_t{workers} + max_idle_clients),
      workers_(workers),
      timeout_(liveness_period()),
      log_(std::move(log)),
      classic_(workers, log_),
      json_(workers, log_) {}

void Tracker::on_worker_ended(unsigned task) {
  classic_.pending().close(task, log_);
  json_.pending().close(task, log_);
  if (++ended_ == workers_ && workers_ > 1 && !has_formed_group()) {
    log_.warn(
        "warning: no group has formed, so each worker has run alone. XGBoost 2.1 and later need "
        "fanfold.dmlc.xgboost_args()");
  }
}

void Tracker::watch(Poller& poller) {
  poller.watch(listener_.get());
  for (const auto& client : clients_) {
    client->buffered_stream.watch(poller);
    if (client->stage == Stage::finished && client->buffered_stream.is_flushed()) poller.wake_within(0s);
  }
}

void Tracker::serve(const Poller& poller) {
  TrackerClients calls;
  for (const auto& client : clients_) {
    try {
      if (client->buffered_stream.serve(poller)) hear(client, calls);
    } catch (const InvalidInput& error) {
      log_.warn(fmt::format("dropped a client at {}: {}", client->address, error.what()));
      client->buffered_stream.close();
    }
  }
  classic_.link(timeout_);
  for (const auto& client : clients_) {
    if (client->stage == Stage::finished && client->buffered_stream.is_flushed())
      client->buffered_stream.close();
  }
  std::erase_if(clients_, [](const auto& client) { return client->buffered_stream.is_closed(); });
  clients_.insert(clients_.end(), calls.begin(), calls.end());
  if (poller.is_ready(listener_.get())) admit_callers();
}

void Tracker::hear(const std::shared_ptr<TrackerClient>& client, TrackerClients& calls) {
  const std::string& received = client->buffered_stream.received();
  if (received.size() > max_unread) throw InvalidInput("it sends without being asked");
  if (client->stage == Stage::magic) {
    TrackerClient::Reader in(*client);
    const std::int32_t magic = in.number();
    if (!in.finish()) return;
    if (magic != rabit_magic) throw InvalidInput("it does not speak XGBoost's protocol");
    client->send(rabit_magic);
    client->stage = Stage::opening;
  }
  if (client->stage != Stage::opening || received.size() < 2 * sizeof(std::int32_t)) return;
  if (!JsonProtocol::is_spoken_in(received)) return classic_.hear(client);
  for (auto& call : json_.hear(client)) calls.push_back(std::move(call));
}

void Tracker::admit_callers() {
  for (std::size_t taken = 0; taken < max_accepted_at_once; ++taken) {
    std::optional<Caller> caller = accept_caller(listener_);
    if (!caller) return;
    clients_.push_back(std::make_shared<TrackerClient>(
        TrackerClient{BufferedStream(std::move(caller->socket)), caller->address}));
    if (clients_.size() <= max_clients_) continue;
    const auto oldest =
        std::ranges::find_if(clients_, [](const auto& client) { return client->stage < Stage::in_group; });
    clients_.erase(oldest);
  }
}

}  // namespace fanfold::detail
