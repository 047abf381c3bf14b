#include "launch/dmlc/tracker.hpp"

#include "base/settings.hpp"
#include "base/text.hpp"
#include "os/network.hpp"

namespace fanfold::detail {
namespace {

using Stage = TrackerClient::Stage;

constexpr std::int32_t rabit_magic = 0xff99;
/// How many connections are kept beyond two for each worker. Above that, the oldest client that has not asked
/// to start is dropped.
constexpr std::size_t max_idle_clients = 256;
constexpr std::size_t max_accepted_at_once = 64;
/// A whole opening has at most three texts.
constexpr std::size_t max_unread = 4 * std::size_t{TrackerClient::max_text_size};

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
    client->stream.watch(poller);
    if (client->stage == Stage::finished && client->stream.is_flushed()) poller.wake_within(0s);
  }
}

void Tracker::serve(const Poller& poller) {
  TrackerClients outgoing;
  for (const auto& client : clients_) {
    try {
      if (client->stream.serve(poller)) on_data(client, outgoing);
    } catch (const InvalidInput& error) {
      log_.warn(fmt::format("dropped a client at {}: {}", client->address, error.what()));
      client->stream.close();
    }
  }
  classic_.link(timeout_);
  for (const auto& client : clients_) {
    if (client->stage == Stage::finished && client->stream.is_flushed()) client->stream.close();
  }
  std::erase_if(clients_, [](const auto& client) { return client->stream.is_closed(); });
  clients_.insert(clients_.end(), outgoing.begin(), outgoing.end());
  if (poller.is_ready(listener_.get())) accept_clients();
}

void Tracker::on_data(const std::shared_ptr<TrackerClient>& client, TrackerClients& outgoing) {
  const std::string& received = client->stream.received();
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
  if (!JsonProtocol::matches(received)) return classic_.on_data(client);
  for (auto& connection : json_.on_data(client)) outgoing.push_back(std::move(connection));
}

void Tracker::accept_clients() {
  for (std::size_t taken = 0; taken < max_accepted_at_once; ++taken) {
    std::optional<AcceptedSocket> connection = accept_socket(listener_);
    if (!connection) return;
    clients_.push_back(std::make_shared<TrackerClient>(
        TrackerClient{BufferedStream(std::move(connection->socket)), connection->address}));
    if (clients_.size() <= max_clients_) continue;
    const auto oldest =
        std::ranges::find_if(clients_, [](const auto& client) { return client->stage < Stage::in_group; });
    clients_.erase(oldest);
  }
}

}  // namespace fanfold::detail
