// Merges the output of several processes into one stream, so that no line mixes the text of two processes.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "base/clock.hpp"

namespace fanfold::detail {

/// Does no I/O and reads no clock: the caller passes in the text and the elapsed time.
///
/// Finished lines are passed on at once. An unfinished line is held back briefly, and then passed on as it
/// arrives, since it may be a prompt, a progress bar or endless. Its writer then owns the stream, and the
/// other writers wait for the end of the line. The owner may itself be waiting for one of them, which would
/// deadlock. So after a timeout the line is cut, and its rest appears later as a new line.
class LineMerger {
 public:
  using WriterId = std::uint64_t;

  /// The number of bytes that are buffered for a writer before `has_room_for` turns false.
  static constexpr std::size_t piece_size = 64U << 10U;

  /// `timeout` is how long an unfinished line may keep other writers waiting.
  explicit LineMerger(Duration timeout) : timeout_(timeout) {}

  /// `tag` goes before each line.
  WriterId open(std::string tag);
  void add(WriterId id, std::string_view content);
  void close(WriterId id);
  bool has_room_for(WriterId id) const { return writers_.at(id).held.size() < piece_size; }

  void pass_time(Duration elapsed) { now_ += elapsed; }
  /// Whether any buffered text will be released by a timeout, even if no more text arrives.
  bool is_waiting() const;
  /// Returns and removes the text that may be written now.
  std::string take();

 private:
  struct Writer {
    std::string tag;
    std::string held;
    /// How much of `held` is finished lines.
    std::size_t finished = 0;
    Duration finished_since{};
    Duration unfinished_since{};
    /// Whether the text ends at a multiple of stdio's buffer size. The writer then probably holds the rest of
    /// the line in its buffer, and may not flush it for a long time.
    bool ends_with_buffer = false;
    bool is_closed = false;
    bool was_cut = false;

    /// When the oldest text that is waiting to be shown arrived, if there is any.
    std::optional<Duration> waiting_since() const;
  };

  /// The line that has been passed on in part.
  struct OpenLine {
    WriterId owner;
    std::size_t size = 0;
    /// When the line last grew by `piece_size` bytes. A line that keeps growing so is not cut.
    Duration flowed_at{};
    bool is_redrawn = false;
  };

  void continue_open_line();
  bool open_line_must_yield() const;
  void pass_finished_lines();
  void open_oldest_line();
  void start_line_for(Writer& writer);
  void pass(Writer& writer, std::size_t size);
  void append_tagged(std::string_view content, std::string_view tag);

  Duration timeout_;
  Duration now_{};
  Duration last_finished_at_{};
  WriterId next_id_ = 0;
  std::map<WriterId, Writer> writers_;
  std::optional<OpenLine> open_line_;
  std::string merged_;
  char last_passed_ = '\n';
};

}  // namespace fanfold::detail
