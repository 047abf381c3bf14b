#include "map/run.hpp"

#include "base/text.hpp"
#include "map/collector.hpp"

namespace fanfold::detail {
namespace {

constexpr Duration tick_period = 100ms;
constexpr std::size_t most_items_per_block = 8192;
// With a journal, a list is drawn this far ahead, so that a change anywhere in it is noticed on resuming.
constexpr std::size_t journaled_lookahead_bytes = 20U << 20U;

void check_count(Index count) {
  if (count > most_tasks) throw InvalidInput(text("a run has at most {} tasks; split the input", most_tasks));
}

std::unique_ptr<Journal> open_journal(const RunSpec& spec) {
  if (spec.run_dir.empty()) return nullptr;
  RunIdentity identity = spec.identity;
  identity.ingredients.push_back({"the fold", spec.fold.name(), false, true});
  return std::make_unique<Journal>(spec.run_dir, identity);
}

JobSpec job_of(const RunSpec& spec, std::uint64_t seed, std::shared_ptr<Inbox> inbox) {
  JobPolicy policy{static_cast<std::uint64_t>(spec.tries), std::nullopt, spec.delay,
                   spec.halt.after_failures};
  if (spec.timeout_seconds) policy.timeout = from_seconds(*spec.timeout_seconds);
  return {.program = spec.program,
          .header = {.fold = spec.fold, .checkpoints = checkpoints_of(spec), .seed = seed},
          .policy = policy,
          .inbox = std::move(inbox),
          .bounded = true,
          .starts_paused = true};
}

// Draws a run's items and gives the pool those that the journal does not hold.
class Feeder {
 public:
  Feeder(const RunContext& run, ItemSource& items) : run_(run), items_(items), block_(items.blob_keeper()) {}
  Feeder(const Feeder&) = delete;
  Feeder& operator=(const Feeder&) = delete;
  ~Feeder() { run_.pool.stop(run_.job, Coordinator::Running::kill); }

  bool is_done() const { return ran_out_ || refused_; }
  bool ran_out() const { return ran_out_; }
  Index drawn() const { return drawn_; }

  void feed_when_wanted(std::size_t lookahead_bytes, TimePoint deadline) {
    const Appetite appetite = run_.pool.wait_for_appetite(run_.job, lookahead_bytes, deadline);
    refused_ = appetite == Appetite::never;
    if (appetite == Appetite::now) feed_block();
  }

  void feed_block() {
    block_.reset(most_items_per_block, run_.input != nullptr);
    ran_out_ = !items_.fill(block_);
    const Range range{drawn_, drawn_ + block_.size()};
    drawn_ = range.hi;
    check_count(drawn_);
    if (run_.input != nullptr) {
      run_.input->add(block_.digests());
      if (ran_out_) run_.input->check_total(drawn_);
    }
    for (Index next = range.lo; next < range.hi;) {
      const Range skipped = next_finished(next);
      const Range wanted{next, std::clamp(skipped.lo, next, range.hi)};
      if (!wanted.empty()) run_.pool.push(run_.job, wanted, block_, range.lo);
      next = skipped.hi;
    }
    if (ran_out_) run_.pool.complete(run_.job);
  }

 private:
  Range next_finished(Index from) {
    if (run_.journal != nullptr) {
      const std::vector<Range>& pieces = run_.journal->finished();
      while (next_piece_ < pieces.size() && pieces[next_piece_].hi <= from) ++next_piece_;
      if (next_piece_ < pieces.size()) return pieces[next_piece_];
    }
    return {most_tasks, most_tasks};
  }

  const RunContext& run_;
  ItemSource& items_;
  ItemBlock block_;
  Index drawn_ = 0;
  std::size_t next_piece_ = 0;
  bool ran_out_ = false;
  bool refused_ = false;
};

// Nothing runs and nothing stored is trusted until the items that the journal knows have been drawn again.
bool verify_input(const RunContext& run, Feeder& feeder, std::optional<Index> total) {
  if (total) run.input->check_total(*total);
  TimePoint next_tick = Clock::now() + tick_period;
  while (!run.input->is_verified()) {
    feeder.feed_block();
    if (Clock::now() < next_tick) continue;
    next_tick = Clock::now() + tick_period;
    if (!run.observer.on_progress({.total = total})) return false;
  }
  return true;
}

RunReport feed_and_collect(const RunContext& run, Feeder& feeder, std::optional<Index> total) {
  Collector collector(run, feeder.ran_out() ? feeder.drawn() : total);
  const std::size_t lookahead = run.journal != nullptr && total ? journaled_lookahead_bytes : 0;
  for (TimePoint next_tick = Clock::now() + tick_period;;) {
    if (feeder.is_done()) {
      if (collector.wait(next_tick)) break;
    } else {
      feeder.feed_when_wanted(lookahead, next_tick);
      if (feeder.ran_out()) collector.set_total(feeder.drawn());
    }
    if (Clock::now() < next_tick) continue;
    if (!run.observer.on_progress(collector.progress())) collector.interrupt();
    next_tick = Clock::now() + tick_period;
  }
  RunReport report = collector.take_report();
  if (const auto& warning = collector.warning()) run.observer.on_warning(*warning);
  return report;
}

}  // namespace

void check_run(const RunSpec& spec) {
  if (spec.tries < 1) throw InvalidInput(text("tries must be at least 1, not {}", spec.tries));
  if (spec.min_tasks < 0 || spec.min_tasks > static_cast<std::int64_t>(most_tasks)) {
    throw InvalidInput(text("min_tasks must be 0 to {}, not {}", most_tasks, spec.min_tasks));
  }
  if (spec.timeout_seconds && !(*spec.timeout_seconds > 0)) {
    throw InvalidInput(text("timeout must be above 0 seconds, not {}", *spec.timeout_seconds));
  }
  if (spec.until_stderr) {
    if (spec.fold.kind != FoldKind::mean) throw InvalidInput("until_stderr needs the mean as its fold");
    const ErrorTarget checked(*spec.until_stderr);
  }
}

RunReport execute(Coordinator& pool, const RunSpec& spec, ItemSource& items, RunObserver& observer) {
  check_run(spec);
  const std::optional<Index> total = items.size();
  check_count(total.value_or(0));
  const std::unique_ptr<Journal> journal = open_journal(spec);
  std::optional<InputRecord> input;
  RunContext run{pool, spec, observer, std::make_shared<Inbox>()};
  run.seed = journal ? journal->seed() : spec.identity.seed.value_or(fresh_seed());
  if (journal) {
    for (const std::string& warning : journal->warnings()) observer.on_warning(warning);
    run.journal = journal.get();
    run.input = &input.emplace(spec.run_dir, journal->marks());
  }
  run.job = pool.open(job_of(spec, run.seed, run.inbox));
  Feeder feeder(run, items);
  if (journal && !verify_input(run, feeder, total))
    return {.stop_reason = StopReason::interrupted, .seed = run.seed};
  return feed_and_collect(run, feeder, total);
}

std::string summarise_failures(const Failure& first, Index failed, Index done) {
  return text("{} of {} failed{} task {}: {}", failed, counted(done + failed, "task"),
              failed == 1 ? ";" : "; the first is", first.index, first.message);
}

}  // namespace fanfold::detail
