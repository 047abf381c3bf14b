#include "map/collector.hpp"

#include "base/overloaded.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "journal/snapshot.hpp"
#include "value/encoding.hpp"

namespace fanfold::detail {
namespace {

using Running = Coordinator::Running;

constexpr Duration publication_period = 100ms;
constexpr Duration save_period = 500ms;
constexpr std::size_t most_unsaved_bytes = 32U << 20U;
// How long an interrupted run waits for a user's merges before it does without its value.
constexpr Duration merge_patience = 10s;
constexpr std::size_t failures_in_snapshot = 10;

std::string describe(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (...) {
    return describe_current_exception();
  }
}

}  // namespace

Collector::Collector(RunContext run, std::optional<Index> total)
    : run_(std::move(run)), ledger_(run_.spec), meter_(Clock::now()), next_estimate_(Clock::now() + 300ms) {
  report_.seed = run_.seed;
  if (run_.journal != nullptr) {
    report_.annotation = saved_annotation_ = run_.journal->annotation();
    for (const Range& piece : run_.journal->finished()) unrestored_ += piece.size();
  }
  progress_.total = total;
  progress_.done = progress_.resumed = unrestored_;
  thread_ = start_thread("ff-collector", [this] { collect(); });
}

Collector::~Collector() {
  interrupt();
  thread_.join();
}

// The pool is told from here, since the collector may be waiting for a disk or a pipe.
void Collector::interrupt() {
  if (interrupted_.exchange(true)) return;
  run_.pool.stop(run_.job, Running::kill);
  run_.inbox->wake();
}

void Collector::set_total(Index total) {
  const std::lock_guard lock(mutex_);
  progress_.total = total;
}

Progress Collector::progress() {
  const std::lock_guard lock(mutex_);
  return progress_;
}

bool Collector::wait(TimePoint deadline) {
  std::unique_lock lock(mutex_);
  return end_.wait_until(lock, deadline, [this] { return ended_; });
}

RunReport Collector::take_report() {
  if (error_) std::rethrow_exception(error_);
  return std::move(report_);
}

// After an error the run still drains, so that what has finished is saved.
template <class Step>
void Collector::attempt(Step step) {
  try {
    step();
  } catch (...) {
    if (!error_) error_ = std::current_exception();
    run_.pool.stop(run_.job, Running::kill);
  }
}

void Collector::collect() {
  attempt([this] {
    save();
    restore_through(0);
  });
  run_.pool.resume(run_.job);
  while (!tasks_ended_) take_outcomes();
  if (!ledger_.target_reached()) attempt([this] { restore_through(most_tasks); });
  if (ledger_.is_merging()) attempt([this] { save(); });
  await_merges();
  attempt([this] { save(); });
  if (!error_) attempt([this] { conclude(); });
  if (merge_job_) run_.pool.stop(*merge_job_, Running::kill);
  attempt([this] { publish(true); });
  attempt([this] { write_status(true); });

  const std::lock_guard lock(mutex_);
  report_.progress = progress_;
  ended_ = true;
  end_.notify_all();
}

void Collector::take_outcomes() {
  std::deque<Outcome> outcomes = run_.inbox->take(next_publication_);
  if (!outcomes.empty()) run_.pool.resume(run_.job);
  if (interrupted_ && !patience_end_) {
    patience_end_ = Clock::now() + merge_patience;
    if (!ledger_.target_reached()) stop_reason_ = StopReason::interrupted;
  }
  for (; !outcomes.empty(); outcomes.pop_front()) attempt([&] { handle(std::move(outcomes.front())); });
  const TimePoint now = Clock::now();
  if (now >= next_publication_) attempt([this] { publish(false); });
  if (now >= next_save_ || ledger_.unsaved_bytes() > most_unsaved_bytes) attempt([this] { save(); });
}

void Collector::handle(Outcome outcome) {
  const bool of_task = outcome.job == run_.job;
  if (const auto* ended = std::get_if<Ended>(&outcome.content)) {
    if (of_task) tasks_ended_ = true;
    if (ended->halted && !stop_reason_) stop_reason_ = StopReason::halted;
    if (ended->breakage) throw PoolBroken(*ended->breakage);
    return;
  }
  of_task ? handle_task(std::move(outcome)) : handle_merge(std::move(outcome));
}

void Collector::handle_task(Outcome outcome) {
  Index reached = 0;
  std::visit(Overloaded{[&](Results& results) {
                          reached = results.range.hi;
                          add(results, false);
                        },
                        [&](FoldNode& node) {
                          reached = node.range.hi;
                          ledger_.add(std::move(node), false);
                        },
                        [&](protocol::Failed& failed) {
                          reached = failed.failure.index + 1;
                          add(failed);
                        },
                        [&](protocol::Note& note) {
                          if (!error_) run_.observer.on_note(note.index, note.content, report_.annotation);
                        },
                        [](Ended& /*handled*/) {}},
             outcome.content);
  follow_ledger();
  restore_through(reached);
}

void Collector::handle_merge(Outcome outcome) {
  if (const auto* failed = std::get_if<protocol::Failed>(&outcome.content)) {
    const auto& [index, kind, message, traceback] = failed->failure;
    const Range range = merges_.at(index);
    throw FoldFailed(text("merging the results of tasks {} to {} failed: {}{}{}", range.lo, range.hi - 1,
                          message, traceback.empty() ? "" : "\n", traceback));
  }
  auto& results = std::get<Results>(outcome.content);
  PacketReader in(std::move(results.values));
  for (Index index = results.range.lo; index < results.range.hi; ++index) {
    ledger_.add_merged({merges_.extract(index).mapped(), decode(in).get<Blob>()});
  }
  follow_ledger();
}

void Collector::add(const Results& results, bool resumed) {
  ledger_.add(results, resumed);
  if (!error_) run_.observer.on_results(results, resumed);
}

void Collector::add(const protocol::Failed& failed) {
  ledger_.add(failed.failure);
  const bool left_out = failed.failure.index >= ledger_.stop_count();
  if (!error_ && !left_out) run_.observer.on_failure(failed.failure, failed.detail);
}

void Collector::follow_ledger() {
  const HaltRule& halt = run_.spec.halt;
  if (ledger_.target_reached()) stop(StopReason::target_reached, Running::kill);
  if (ledger_.failures().size() >= halt.after_failures.value_or(most_tasks + 1)) {
    stop(StopReason::halted, halt.kill_running ? Running::kill : Running::finish);
  }
  if (halt.if_hopeless && ledger_.is_hopeless()) stop(StopReason::halted, Running::finish);
  if (error_) return;
  for (const FoldTree::Merge& merge : ledger_.take_merges()) request_merge(merge);
  for (const Failure& failure : ledger_.take_rejected()) run_.observer.on_failure(failure, {});
}

// A user's merge is user's code, so it runs on a runner: as a task of a second job.
void Collector::request_merge(const FoldTree::Merge& merge) {
  if (!merge_job_) merge_job_ = run_.pool.open({run_.spec.program, {.merges = true}, {}, run_.inbox});
  ItemBlock block;
  block.add(List{{merge.left, merge.right}});
  const Index index = merges_requested_++;
  merges_.emplace(index, merge.range);
  run_.pool.push(*merge_job_, {index, index + 1}, block, index);
}

void Collector::restore_through(Index index) {
  if (run_.journal == nullptr) return;
  const std::vector<Range>& pieces = run_.journal->finished();
  while (next_piece_ < pieces.size() && pieces[next_piece_].lo <= index && !error_ &&
         !ledger_.target_reached()) {
    const Range range = pieces[next_piece_++];
    index = std::max(index, range.hi);
    unrestored_ -= range.size();
    Packet content = run_.journal->load(range);
    if (run_.spec.fold.kind == FoldKind::none) {
      add({range, std::move(content)}, true);
    } else {
      ledger_.add(FoldNode{range, std::move(content.body)}, true);
    }
    follow_ledger();
  }
}

void Collector::stop(StopReason reason, Running running) {
  if (stop_reason_ == reason || (stop_reason_ && reason != StopReason::target_reached)) return;
  stop_reason_ = reason;
  run_.pool.stop(run_.job, running);
}

void Collector::await_merges() {
  while (ledger_.is_merging() && !error_ && Clock::now() < patience_end_.value_or(TimePoint::max()))
    take_outcomes();
}

void Collector::conclude() {
  may_save_ = false;  // what follows leaves out the missing tasks, and is not to be kept
  unrestored_ = 0;
  ledger_.close();
  follow_ledger();
  await_merges();
  if (error_) return;
  report_.stop_reason = stop_reason_.value_or(StopReason::complete);
  warning_ = ledger_.target_warning(report_.stop_reason == StopReason::complete);
  next_estimate_ = {};
  publish(false);
  next_estimate_ = TimePoint::max();
  if (!ledger_.is_merging()) {
    report_.done = ledger_.done();
    report_.value = ledger_.take_value();
  }
  for (const auto& entry : ledger_.failures()) report_.failures.push_back(entry.second);
}

void Collector::publish(bool last) {
  const TimePoint now = Clock::now();
  next_publication_ = now + publication_period;
  std::optional<Estimate> estimate = progress().estimate;
  if (now >= next_estimate_) {
    estimate = ledger_.estimate();
    next_estimate_ = now + 50 * (Clock::now() - now);  // a large value is previewed seldom
  }
  const std::lock_guard lock(mutex_);
  progress_.done = ledger_.done() + unrestored_;
  progress_.resumed = std::min(progress_.resumed, progress_.done);
  progress_.failed = ledger_.failures().size();
  progress_.estimate = estimate;
  meter_.measure(progress_, ledger_.expected_count(), now);
  if (last) progress_.seconds_left.reset();
}

void Collector::save() {
  const TimePoint start = Clock::now();
  next_save_ = start + save_period;
  JournalUpdate update = ledger_.take_unsaved();
  if (run_.journal == nullptr || !may_save_) return;
  update.marks = run_.input->take_new_marks();
  if (report_.annotation != saved_annotation_) update.annotation = saved_annotation_ = report_.annotation;
  const bool has_news = !update.marks.empty() || !update.dropped.empty() || !update.pieces.empty() ||
                        !update.failures.empty() || update.annotation;
  may_save_ = false;  // stays so if the commit fails: a later one would lack its marks
  if (has_news || !std::exchange(saved_once_, true)) run_.journal->commit(update);
  may_save_ = true;
  write_status(false);
  next_save_ = start + std::max(save_period, 10 * (Clock::now() - start));
}

void Collector::write_status(bool last) {
  if (run_.journal == nullptr) return;
  RunSnapshot snapshot{run_.spec.title, run_.spec.fold.name(), run_.seed, progress(), {}, std::nullopt, {}};
  for (const auto& entry : ledger_.failures()) {
    if (snapshot.failures.size() == failures_in_snapshot) break;
    snapshot.failures.push_back(entry.second);
  }
  if (last && error_) snapshot.error = describe(error_);
  if (last && !error_) snapshot.stop_reason = report_.stop_reason;
  write_snapshot(run_.journal->folder(), snapshot);
}

}  // namespace fanfold::detail
