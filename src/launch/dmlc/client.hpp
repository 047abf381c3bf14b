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

  /// Reads one message, which may not be whole yet. Nothing is used up before `finish`.
  class Reader {
   public:
    explicit Reader(TrackerClient& client) : received_(client.stream.received()) {}

    std::int32_t number();
    /// Throws `InvalidInput` for a size that cannot be.
    std::string text();
    /// False if any field was missing, and then what the calls gave means nothing.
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
  /// Where its peers reach it.
  unsigned port = 0;
  /// Where the tracker can end it, from XGBoost 2.1 on.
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

  /// Gives the group in rank order, if this client completes one. A rank is its task id where those are 0 to
  /// size - 1. Clients with other ids do not mix with such a group, so a stray one takes nobody's place.
  TrackerClients admit(const std::shared_ptr<TrackerClient>& client, const TrackerLog& log);
  /// Turns away all who wait or come, since this task has ended.
  void close(unsigned task, const TrackerLog& log);

 private:
  std::optional<unsigned> rank_in(const std::string& task_id) const;

  unsigned size_;
  TrackerClients waiting_;
  std::optional<unsigned> ended_task_;
};

}  // namespace fanfold::detail
