#include "launch/line_merger.hpp"

#include <algorithm>
#include <utility>

namespace fanfold::detail {
namespace {

/// Long enough for the rest of a line that is printed in several calls, and too short to be noticed.
constexpr Duration short_delay = 100ms;
constexpr std::size_t stdio_buffer_size = 4096;
/// A longer line counts as endless: it is cut after the timeout even if it keeps growing.
constexpr std::size_t max_whole_line = 256U << 20U;

}  // namespace

std::optional<Duration> LineMerger::Writer::waiting_since() const {
  if (finished > 0) return finished_since;
  const bool is_withheld = ends_with_buffer && !is_closed && held.size() < piece_size;
  return held.empty() || is_withheld ? std::nullopt : std::optional(unfinished_since);
}

LineMerger::WriterId LineMerger::open(std::string tag) {
  writers_.emplace(next_id_, Writer{.tag = std::move(tag)});
  return next_id_++;
}

void LineMerger::add(WriterId id, std::string_view content) {
  Writer& writer = writers_.at(id);
  if (writer.held.size() == writer.finished || writer.ends_with_buffer) writer.unfinished_since = now_;
  if (const std::size_t newline = content.rfind('\n'); newline != std::string_view::npos) {
    if (writer.finished == 0) writer.finished_since = now_;
    writer.finished = writer.held.size() + newline + 1;
    writer.unfinished_since = now_;
  }
  writer.ends_with_buffer = content.size() % stdio_buffer_size == 0;
  writer.held += content;
}

void LineMerger::close(WriterId id) { writers_.at(id).is_closed = true; }

bool LineMerger::is_waiting() const {
  return std::ranges::any_of(writers_,
                             [](const auto& entry) { return entry.second.waiting_since().has_value(); });
}

std::string LineMerger::take() {
  if (open_line_) continue_open_line();
  if (open_line_ && open_line_must_yield()) {
    writers_.at(open_line_->owner).was_cut = true;
    open_line_.reset();
  }
  if (!open_line_) {
    pass_finished_lines();
    open_oldest_line();
  }
  return std::exchange(merged_, {});
}

void LineMerger::continue_open_line() {
  OpenLine& line = *open_line_;
  Writer& owner = writers_.at(line.owner);
  const bool ends = owner.finished > 0 || owner.is_closed;
  const std::size_t size = owner.finished > 0 ? owner.finished : owner.held.size();
  if (size > 0) {
    const bool flows = (line.size + size) / piece_size > line.size / piece_size;
    if (flows && line.size < max_whole_line) line.flowed_at = now_;
    line.size += size;
    line.is_redrawn = size < stdio_buffer_size && owner.held.find('\r') != std::string::npos;
    pass(owner, size);
  }
  if (ends) open_line_.reset();
}

bool LineMerger::open_line_must_yield() const {
  // Cutting a progress bar loses nothing.
  const Duration timeout = open_line_->is_redrawn ? short_delay : timeout_;
  return std::ranges::any_of(writers_, [&](const auto& entry) {
    const std::optional<Duration> since = entry.second.waiting_since();
    return since && now_ - std::max(*since, open_line_->flowed_at) >= timeout;
  });
}

void LineMerger::pass_finished_lines() {
  for (auto& [id, writer] : writers_) {
    if (writer.is_closed ? writer.held.empty() : writer.finished == 0) continue;
    start_line_for(writer);
    pass(writer, writer.is_closed ? writer.held.size() : writer.finished);
    last_finished_at_ = now_;
  }
  std::erase_if(writers_, [](const auto& entry) { return entry.second.is_closed; });
}

void LineMerger::open_oldest_line() {
  // While other writers keep finishing lines, wait longer before opening a line, which would block them.
  const Duration delay = now_ - last_finished_at_ >= short_delay ? short_delay : timeout_;
  auto oldest = writers_.end();
  for (auto entry = writers_.begin(); entry != writers_.end(); ++entry) {
    const std::optional<Duration> since = entry->second.waiting_since();
    if (!since || (now_ - *since < delay && has_room_for(entry->first))) continue;
    if (oldest == writers_.end() || *since < oldest->second.unfinished_since) oldest = entry;
  }
  if (oldest == writers_.end()) return;
  start_line_for(oldest->second);
  open_line_ = OpenLine{oldest->first};
  continue_open_line();
}

void LineMerger::start_line_for(Writer& writer) {
  if (last_passed_ != '\n') merged_ += last_passed_ = '\n';
  // The cut has already ended the line, so its own newline would add an empty line.
  if (std::exchange(writer.was_cut, false) && writer.held.starts_with('\n')) {
    writer.held.erase(0, 1);
    --writer.finished;
  }
}

void LineMerger::pass(Writer& writer, std::size_t size) {
  if (size == 0) return;
  const std::string_view content(writer.held.data(), size);
  if (writer.tag.empty()) {
    merged_ += content;
  } else {
    append_tagged(content, writer.tag);
  }
  last_passed_ = content.back();
  writer.held.erase(0, size);
  writer.finished = 0;
}

void LineMerger::append_tagged(std::string_view content, std::string_view tag) {
  const auto is_break = [](char character) { return character == '\n' || character == '\r'; };
  for (char previous = last_passed_; !content.empty(); previous = merged_.back()) {
    // The tag is repeated after a carriage return, or a progress bar would overwrite it.
    if (previous == '\n' || (previous == '\r' && !is_break(content.front()))) merged_ += tag;
    const std::size_t until_break = std::find_if(content.begin(), content.end(), is_break) - content.begin();
    const std::string_view part = content.substr(0, until_break + 1);
    merged_ += part;
    content.remove_prefix(part.size());
  }
}

}  // namespace fanfold::detail
