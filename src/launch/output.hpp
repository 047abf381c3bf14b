#pragma once

#include <memory>
#include <vector>

#include "launch/line_merger.hpp"
#include "launch/pipe_reader.hpp"
#include "os/poller.hpp"

namespace fanfold::detail {

/// Carries what processes print to this process's standard output and standard error. No call waits for a
/// reader: when one lags, the processes' pipes are left to fill.
class Output {
 public:
  using ProcessId = std::uint64_t;

  /// The ends for a process to write to.
  struct Attachment {
    ProcessId id;
    Fd output;
    Fd errors;
  };

  struct Fault {
    int code;
    std::string_view stream;
  };

  /// Fanfold's own messages are also appended to `log_file`.
  explicit Output(const std::optional<std::string>& log_file);
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output();

  Attachment attach(const std::string& tag);
  /// For a process whose output the caller brings.
  ProcessId open_feed(const std::string& tag);
  /// Empty content ends the stream.
  void feed(ProcessId id, bool is_errors, std::string_view content);
  bool has_room(ProcessId id, bool is_errors) const;
  /// Reads all that an ended process has printed, and returns the end of its error output. Its pipes stay
  /// open for its children.
  std::string take_last_errors(ProcessId id);
  /// Reads what is left in all pipes, and closes them.
  void detach_all();
  /// A message of Fanfold's own, on standard error.
  void say(std::string_view message);
  /// The same, without Fanfold's name.
  void log(std::string_view line);

  void watch(Poller& poller);
  void serve(const Poller& poller);

  bool is_flushed() const;
  /// Whether so much of ended processes' output waits for the reader that no more should be started.
  bool is_overloaded() const;
  /// Why a write failed. All later text for that stream is dropped.
  std::optional<Fault> fault() const;

 private:
  class Sink;

  using StreamId = std::pair<ProcessId, bool>;

  Sink& sink_for(bool is_errors) const { return is_errors ? *sinks_.back() : *sinks_.front(); }
  void take(StreamId stream, std::string_view content);

  /// Readable when an outlet has written something.
  std::shared_ptr<Fd> progress_;
  /// Only one if both streams are the same file, so that their lines do not mix there either.
  std::vector<std::unique_ptr<Sink>> sinks_;
  std::map<StreamId, LineMerger::WriterId> writers_;
  std::map<StreamId, PipeReader> readers_;
  Fd log_;
  std::map<ProcessId, std::string> last_errors_;
  ProcessId next_id_ = 0;
  TimePoint served_at_ = Clock::now();
};

}  // namespace fanfold::detail
