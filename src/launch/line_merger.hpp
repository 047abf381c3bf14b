#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "base/clock.hpp"

namespace fanfold::detail {

/// Merges what several writers print into one stream, in which no line holds the text of two. It does no I/O
/// and reads no clock.
///
/// An unfinished line is held back briefly, and then passed on as it comes, since it may be a prompt, a
/// progress bar or endless. Its writer then owns the stream, and the others wait for the line's end. They may
/// be what the owner itself waits for, so in the end the line is cut, and goes on later as a new one.
class LineMerger {
 public:
  using WriterId = std::uint64_t;

  /// The most that is held for a writer before it has to wait.
  static constexpr std::size_t piece_size = 64U << 10U;

  /// `timeout` is how long an unfinished line may keep other writers waiting.
  explicit LineMerger(Duration timeout) : timeout_(timeout) {}

  /// `tag` goes before each line.
  WriterId open(std::string tag);
  void add(WriterId id, std::string_view content);
  void close(WriterId id);
  bool has_room_for(WriterId id) const { return writers_.at(id).held.size() < piece_size; }

  void pass_time(Duration elapsed) { now_ += elapsed; }
  /// Whether something is held that the passing of time alone will release.
  bool is_waiting() const;
  /// What may be written now.
  std::string take();

 private:
  struct Writer {
    std::string tag;
    std::string held;
    /// How much of `held` is finished lines.
    std::size_t finished = 0;
    Duration finished_since{};
    Duration unfinished_since{};
    /// The unfinished line ends where a full stdio buffer did, so its rest may be long in coming.
    bool ends_with_buffer = false;
    bool is_closed = false;
    bool was_cut = false;

    /// When the oldest text came that ought to be shown.
    std::optional<Duration> waiting_since() const;
  };

  /// The line that has been passed on in part.
  struct OpenLine {
    WriterId owner;
    std::size_t size = 0;
    /// When it last grew by a whole piece.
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
