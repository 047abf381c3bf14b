#pragma once

#include <poll.h>

#include <memory>
#include <vector>

#include "base/fd.hpp"
#include "launch/line_merger.hpp"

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

  Output();
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output();

  Attachment attach(const std::string& tag);
  /// Reads all that an ended process has printed, and returns the end of its error output. Its pipes stay
  /// open for its children.
  std::string take_last_errors(ProcessId id);
  /// Reads what is left in all pipes, and closes them.
  void detach_all();
  /// A message of Fanfold's own, on standard error.
  void say(std::string_view message);

  /// Appends what to poll, and returns how soon `serve` must be called even if nothing is ready.
  Duration watch(std::vector<pollfd>& watched);
  /// Takes the entries that `watch` appended, as `poll` left them.
  void serve(std::span<const pollfd> polled);

  bool is_flushed() const;
  /// Whether so much of ended processes' output waits for the reader that no more should be started.
  bool is_swamped() const;
  /// Why a write failed. All later text for that stream is dropped.
  std::optional<Fault> fault() const;

 private:
  class Outlet;

  struct Pipe {
    Fd end;
    ProcessId process;
    bool is_errors;
    Outlet* outlet;
    LineMerger::WriterId writer;
  };

  Fd add_pipe(ProcessId process, bool is_errors, const std::string& tag);
  /// Returns how much it read, which is 0 at the pipe's end.
  std::size_t read(Pipe& pipe);
  void drain(Pipe& pipe);

  /// Readable when an outlet has written something.
  std::shared_ptr<Fd> progress_;
  /// Only one if both streams are the same file, so that their lines do not mix there either.
  std::vector<std::unique_ptr<Outlet>> outlets_;
  std::vector<Pipe> pipes_;
  std::map<ProcessId, std::string> last_errors_;
  ProcessId next_id_ = 0;
  TimePoint served_at_ = Clock::now();
};

}  // namespace fanfold::detail
