// Forwards what a job's processes print to the launcher's standard output and standard error, in whole lines.
#pragma once

#include <memory>
#include <vector>

#include "launch/line_merger.hpp"
#include "launch/pipe_reader.hpp"
#include "os/poller.hpp"

namespace fanfold::detail {

/// No method blocks on a slow reader. When the reader lags, `Output` stops reading the processes' pipes, so
/// the processes block instead of the supervisor.
class Output {
 public:
  using ProcessId = std::uint64_t;

  /// The write ends of a process's two pipes.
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
  /// Registers a process that has no pipes here, such as a remote one. Its output arrives through `feed`.
  ProcessId open_feed(const std::string& tag);
  /// Empty content ends the stream.
  void feed(ProcessId id, bool is_errors, std::string_view content);
  bool has_room(ProcessId id, bool is_errors) const;
  /// Reads all that an exited process has printed, and returns the tail of its standard error. The pipes stay
  /// open, since its children may still write to them.
  std::string take_last_errors(ProcessId id);
  /// Reads what is left in all pipes, and closes them.
  void detach_all();
  /// Prints a message on standard error, with the prefix "fanfold: ".
  void say(std::string_view message);
  /// Like `say`, without the prefix.
  void log(std::string_view line);

  void watch(Poller& poller);
  void serve(const Poller& poller);

  bool is_flushed() const;
  /// Whether so much output is waiting for the reader that no more processes should be started.
  bool is_overloaded() const;
  /// Why a write failed. All later text for that stream is dropped.
  std::optional<Fault> fault() const;

 private:
  class Sink;

  using StreamId = std::pair<ProcessId, bool>;

  Sink& sink_for(bool is_errors) const { return is_errors ? *sinks_.back() : *sinks_.front(); }
  void take(StreamId stream, std::string_view content);

  /// An eventfd that becomes readable when a sink's thread has written something.
  std::shared_ptr<Fd> progress_;
  /// Standard output and standard error. They share one sink if they are the same file, so that their lines
  /// do not mix in that file.
  std::vector<std::unique_ptr<Sink>> sinks_;
  std::map<StreamId, LineMerger::WriterId> writers_;
  std::map<StreamId, PipeReader> readers_;
  Fd log_;
  std::map<ProcessId, std::string> last_errors_;
  ProcessId next_id_ = 0;
  TimePoint served_at_ = Clock::now();
};

}  // namespace fanfold::detail
