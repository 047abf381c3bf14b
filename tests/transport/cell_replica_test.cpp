// Chain replication, under random orders of messages and deaths.
#include "transport/mpi/cell_replica.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <random>

namespace fanfold::detail {
namespace {

using RpcKind = CellReplica::RpcKind;

/// Replicas whose messages are in order for each pair, and otherwise arrive at random, as do reports of
/// deaths.
class CellReplicaRig {
 public:
  static constexpr MemberId size = 7;
  static constexpr MemberId client = size - 1;

  explicit CellReplicaRig(unsigned seed) : random_(seed) {
    for (MemberId rank = 0; rank < size; ++rank) replicas_.emplace_back(rank, size, 2);
  }

  /// Within the next few events.
  void doom(MemberId rank) { doomed_.emplace(events_ + 1 + random_() % 12, rank); }
  CellReplica& cell_replica(MemberId rank) { return replicas_[rank]; }
  void settle() {
    while (step()) {
    }
  }

  /// Makes a request as `CellRpc` does. Returns nothing if the metadata is lost.
  std::optional<Packet> ask(MemberId asker, MemberId home, RpcKind kind, const Packet& content) {
    for (;;) {
      const std::uint32_t deaths = replicas_[asker].deaths();
      PacketWriter out = CellReplica::start(kind, {++call_, asker, deaths});
      out.put_raw(content.body.view());
      links_[{asker, replicas_[asker].first_in_chain(home)}].push_back(out.finish());
      reply_.reset();
      while (!reply_ && replicas_[asker].deaths() == deaths) {
        if (!step()) throw std::logic_error("a call was never answered");
      }
      if (reply_ && reply_->first == RpcKind::lost) return std::nullopt;
      if (reply_ && reply_->first == RpcKind::answer) return reply_->second;
    }
  }

  template <class... Fields>
  std::optional<Packet> append(CellMetadata::LogEntry log_entry, const Fields&... fields) {
    return ask(client, CellReplica::metadata_home, RpcKind::append, packet_of(log_entry, fields...));
  }

  /// Small sizes are single bytes.
  template <class... Fields>
  static Packet packet_of(const Fields&... fields) {
    PacketWriter out;
    (out.put(fields), ...);
    return out.finish();
  }

 private:
  bool step() {
    ++events_;
    for (; !doomed_.empty() && doomed_.begin()->first <= events_; doomed_.erase(doomed_.begin())) {
      dead_.insert(doomed_.begin()->second);
      for (MemberId rank = 0; rank < size; ++rank) change_fd_.emplace_back(doomed_.begin()->second, rank);
    }
    std::erase_if(links_, [](const auto& link) { return link.second.empty(); });
    if (links_.empty() && change_fd_.empty()) return !doomed_.empty();
    const auto choice = static_cast<std::ptrdiff_t>(random_() % (links_.size() + change_fd_.size()));
    if (choice < std::ssize(change_fd_)) {
      const auto [victim, hearer] = change_fd_[choice];
      change_fd_.erase(change_fd_.begin() + choice);
      if (!dead_.contains(hearer)) replicas_[hearer].on_death(victim, false);
      send_orders(hearer);
      return true;
    }
    auto& [ends, queue] = *std::next(links_.begin(), choice - std::ssize(change_fd_));
    PacketReader in(std::move(queue.front()));
    queue.pop_front();
    if (!dead_.contains(ends.second) && !replicas_[ends.second].is_dead(ends.first)) deliver(ends.second, in);
    return true;
  }

  void deliver(MemberId to, PacketReader& in) {
    const auto kind = in.get<RpcKind>();
    const auto request_id = in.get<CellReplica::RequestId>();
    if (kind > RpcKind::changed) replicas_[to].on_rpc(kind, request_id, in);
    if (kind < RpcKind::changed && request_id.call == call_ && !reply_) reply_.emplace(kind, in.packet());
    send_orders(to);
  }

  void send_orders(MemberId from) {
    for (CellReplica::Order& order : replicas_[from].take_orders())
      links_[{from, order.to}].push_back(order.message);
  }

  std::mt19937 random_;
  std::vector<CellReplica> replicas_;
  std::map<std::pair<MemberId, MemberId>, std::deque<Packet>> links_;
  std::multimap<std::uint64_t, MemberId> doomed_;
  std::set<MemberId> dead_;
  std::vector<std::pair<MemberId, MemberId>> change_fd_;
  std::uint64_t events_ = 0;
  std::uint64_t call_ = 0;
  std::optional<std::pair<RpcKind, Packet>> reply_;
};

constexpr std::uint8_t first_cell_store = 1;
constexpr std::uint8_t empty_text = 0;

TEST(CellReplica, NoAddIsLostOrDoubledAndNoEntryLostWhileRanksDieInPairs) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    CellReplicaRig rig(seed);
    rig.append(CellMetadata::LogEntry::open, empty_text);
    const MemberId owner = 0;
    const std::uint8_t version = 5;
    rig.ask(owner, owner, RpcKind::back_up,
            CellReplicaRig::packet_of(first_cell_store, owner, version, empty_text, empty_text));
    rig.cell_replica(owner).commit(first_cell_store, {version, {}});
    std::vector<MemberId> victims{0, 1, 2, 3, 4, 5};
    std::shuffle(victims.begin(), victims.end(), std::mt19937(seed));
    std::uint8_t adds = 0;
    for (std::size_t pair = 0; pair < victims.size(); pair += 2) {
      rig.doom(victims[pair]);
      rig.doom(victims[pair + 1]);
      for (int turn = 0; turn < 5; ++turn) {
        PacketReader in(
            rig.append(CellMetadata::LogEntry::add, first_cell_store, ++adds, std::int64_t{1}).value());
        in.raw(2);
        ASSERT_EQ(in.get<std::int64_t>(), adds) << "seed " << seed;
      }
      rig.settle();
    }
    const Packet entry = rig.ask(CellReplicaRig::client, owner, RpcKind::read,
                                 CellReplicaRig::packet_of(first_cell_store, owner))
                             .value();
    ASSERT_EQ(PacketReader(entry).size(), version) << "seed " << seed;
  }
}

TEST(CellReplica, MetadataWhoseCopiesAllDieIsWholeOrReportedLost) {
  int losses = 0;
  for (unsigned seed = 0; seed < 50; ++seed) {
    CellReplicaRig rig(seed);
    rig.append(CellMetadata::LogEntry::open, empty_text);
    rig.append(CellMetadata::LogEntry::set, first_cell_store, std::uint8_t{1}, std::int64_t{42});
    for (const MemberId rank : {0, 1, 2}) rig.doom(rank);
    rig.settle();
    const std::optional<Packet> answer = rig.append(CellMetadata::LogEntry::total, first_cell_store);
    losses += answer ? 0 : 1;
    if (!answer) continue;
    PacketReader in(*answer);
    ASSERT_EQ(in.size(), first_cell_store);
    ASSERT_EQ(in.get<std::int64_t>(), 42);
  }
  EXPECT_GT(losses, 0);
}

}  // namespace
}  // namespace fanfold::detail
