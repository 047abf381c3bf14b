#include "launch/dmlc/classic_protocol.hpp"

#include "base/text.hpp"

namespace fanfold::detail {
namespace {

constexpr int max_failed_rounds = 8;
/// A parent, two children and two in the ring.
constexpr int max_links = 5;

int parent_of_rank(int rank) { return rank == 0 ? -1 : (rank - 1) / 2; }

}  // namespace

void ClassicProtocol::on_data(const std::shared_ptr<TrackerClient>& client) {
  TrackerClient::Reader in(*client);
  const std::int32_t rank = in.number();
  const std::int32_t size = in.number();
  client->task_id = in.text();
  const std::string command = in.text();
  const std::string message = command == "print" ? in.text() : "";
  if (!in.finish()) return;
  client->stage = TrackerClient::Stage::finished;
  if (command == "print") return log_.print(message);
  if (command == "shutdown") return log_.debug(fmt::format("rank {} has finished", rank));
  if (command == "recover") throw InvalidInput("it asked to recover, but only a whole group can start again");
  if (command != "start") throw InvalidInput(fmt::format("it sent the unknown command {}", excerpt(command)));
  if (size > 0 && size != size_)
    throw InvalidInput(fmt::format("it expects {} workers, not {}", size, size_));

  TrackerClients group = pending_.admit(client, log_);
  if (group.empty()) return;
  for (const auto& member : std::exchange(group_, std::move(group)))
    member->stage = TrackerClient::Stage::finished;
  has_formed_group_ = true;
  rank_ = 0;
  assign(*group_.front());
}

std::set<int> ClassicProtocol::tree_neighbours() const {
  std::set<int> neighbours{parent_of_rank(rank_), 2 * rank_ + 1, 2 * rank_ + 2};
  std::erase_if(neighbours, [this](int rank) { return rank < 0 || rank >= size_; });
  return neighbours;
}

std::pair<int, int> ClassicProtocol::ring_neighbours() const {
  return size_ == 1 ? std::pair(-1, -1) : std::pair((rank_ + size_ - 1) % size_, (rank_ + 1) % size_);
}

void ClassicProtocol::assign(TrackerClient& member) {
  log_.debug(fmt::format("task {} at {} is rank {}", excerpt(member.task_id), member.address, rank_));
  const std::set<int> tree = tree_neighbours();
  for (const int number : {rank_, parent_of_rank(rank_), size_, static_cast<int>(tree.size())})
    member.send(number);
  for (const int neighbour : tree) member.send(neighbour);
  member.send(ring_neighbours().first);
  member.send(ring_neighbours().second);
  step_ = Step::links;
  failed_rounds_ = 0;
  silence_.reset();
}

bool ClassicProtocol::offer_links(TrackerClient& member) {
  std::set<int> missing = tree_neighbours();
  if (size_ > 1) missing.insert({ring_neighbours().first, ring_neighbours().second});
  TrackerClient::Reader in(member);
  const std::int32_t linked = in.number();
  if (linked < 0 || linked > max_links) throw InvalidInput(fmt::format("it claims {} links", linked));
  for (int link = 0; link < linked; ++link) missing.erase(in.number());
  if (!in.finish()) return false;

  const std::vector<int> to_connect(missing.begin(), missing.lower_bound(rank_));
  member.send(static_cast<int>(to_connect.size()));
  member.send(static_cast<int>(missing.size() - to_connect.size()));
  for (const int rank : to_connect) {
    member.send(group_[rank]->address);
    member.send(static_cast<int>(group_[rank]->port));
    member.send(rank);
  }
  step_ = Step::failures;
  return true;
}

bool ClassicProtocol::take_step(TrackerClient& member) {
  if (step_ == Step::links) return offer_links(member);
  TrackerClient::Reader in(member);
  const std::int32_t number = in.number();
  if (!in.finish()) return false;
  if (step_ == Step::failures) {
    if (number != 0 && ++failed_rounds_ == max_failed_rounds)
      throw InvalidInput("it cannot reach its neighbours");
    step_ = number == 0 ? Step::port : Step::links;
    return true;
  }
  if (number < 1 || number > 65535) throw InvalidInput(fmt::format("it listens on port {}", number));
  member.port = static_cast<unsigned>(number);
  member.stage = TrackerClient::Stage::finished;
  ++rank_ < size_ ? assign(*group_[rank_]) : group_.clear();
  return true;
}

void ClassicProtocol::link(Duration timeout) {
  try {
    while (!group_.empty() && take_step(*group_[rank_])) silence_.reset();
    if (group_.empty()) return;
    if (group_[rank_]->stream.is_closed()) throw InvalidInput("it has gone");
    if (silence_.read() > timeout)
      throw InvalidInput(fmt::format("it has been silent for {:g} s", to_seconds(timeout)));
  } catch (const InvalidInput& error) {
    // The others fail when their connections close, instead of waiting for ever.
    log_.warn(fmt::format("cannot link rank {} at {}: {}", rank_, group_[rank_]->address, error.what()));
    for (const auto& member : std::exchange(group_, {})) member->stream.close();
  }
}

}  // namespace fanfold::detail
