// What both tracker protocols share: a client's connection, and the list of workers that wait for their group
// to be complete.
#pragma once

#include <functional>
#include <optional>

#include "fanfold/error.hpp"
#include "os/buffered_stream.hpp"

namespace fanfold::detail {

/// A connection to the tracker. Its numbers are 32 bits in host order, and a text is its size and then its
/// bytes.
struct TrackerClient {
  /// Far above any message of XGBoost's.
  static constexpr std::int32_t max_text_size = 1 << 20;

  /// Reads one message, which may not have arrived in full. No bytes are consumed until `finish` succeeds.
  class Reader {
   public:
    explicit Reader(TrackerClient& client) : received_(client.stream.received()) {}

    std::int32_t number();
    /// Throws `InvalidInput` if the size is negative or above `max_text_size`.
    std::string text();
    /// Returns false if the message is incomplete. The values that were read are then meaningless.
    bool finish();

   private:
    std::string_view take(std::size_t size);

    std::string& received_;
    std::size_t used_ = 0;
    bool is_short_ = false;
  };

  enum class Stage : std::uint8_t { magic, opening, in_group, finished };

  void send(std::int32_t number);
  void send(std::string_view content);

  BufferedStream stream;
  std::string address;
  Stage stage = Stage::magic;
  std::string task_id;
  /// The port on which the worker listens for its peers.
  unsigned port = 0;
  /// The port on which the tracker can tell the worker to exit, from XGBoost 2.1 on.
  unsigned error_port = 0;
};

using TrackerClients = std::vector<std::shared_ptr<TrackerClient>>;

struct TrackerLog {
  /// What workers ask to have printed.
  std::function<void(std::string_view)> print;
  std::function<void(std::string_view)> warn;
  std::function<void(std::string_view)> debug;
};

/// Workers that have asked to start, and wait for the rest.
class PendingWorkers {
 public:
  explicit PendingWorkers(unsigned size) : size_(size) {}

  /// Returns the group in rank order if this client completes a group, and otherwise nothing. If the task ids
  /// are 0 to size - 1, they become the ranks. Clients with other ids never mix with such a group, so a stray
  /// client cannot take a worker's rank.
  TrackerClients admit(const std::shared_ptr<TrackerClient>& client, const TrackerLog& log);
  /// Disconnects all waiting and future clients, since no group can form after `task` has ended.
  void close(unsigned task, const TrackerLog& log);

 private:
  std::optional<unsigned> rank_in(const std::string& task_id) const;

  unsigned size_;
  TrackerClients waiting_;
  std::optional<unsigned> ended_task_;
};

}  // namespace fanfold::detail
