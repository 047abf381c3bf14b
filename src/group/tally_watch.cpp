#include "group/tally_watch.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "fold/builtin.hpp"
#include "fold/state.hpp"
#include "group/tally.hpp"

namespace fanfold::detail {

TallyWatch::TallyWatch(const std::optional<std::string>& engine, const std::string& job,
                       const std::string& tally, Deadline deadline)
    : cell_observer_(open_cell_observer(engine, job, cell_store_name(0, "tally", tally), deadline)),
      failures_(cell_observer_ ? open_cell_observer(engine, job, failures_name(0), deadline) : nullptr) {
  if (!failures_)
    throw InvalidInput(fmt::format("no job {} is running; check --job and --engine", excerpt(job)));
}

// Every reading looks, since after a job's end Redis keeps only the cell stores that were being watched.
void TallyWatch::mark_failures(std::vector<Adder>& adders) {
  const std::optional<CellObserver::CellSnapshot> failures = failures_->look();
  for (Adder& adder : adders) {
    const auto has_failed = [&adder](const CellObserver::MemberState& member_state) {
      return member_state.is_sealed && member_state.identity.seniority == adder.identity.seniority;
    };
    if (failures && adder.state == "left" && !adder.has_closed &&
        std::ranges::any_of(failures->member_states, has_failed))
      adder.state = "lost";
  }
}

std::optional<TallyWatch::Reading> TallyWatch::read() {
  std::optional<CellObserver::CellSnapshot> cell_snapshot = cell_observer_->look();
  if (!cell_snapshot) return std::nullopt;
  std::ranges::stable_sort(
      cell_snapshot->member_states, {},
      [](const CellObserver::MemberState& member_state) { return member_state.identity.seniority; });
  Reading reading{cell_snapshot->kind.substr(0, cell_snapshot->kind.find('\n'))};
  const BuiltinFold fold(FoldSpec::named(reading.fold));
  Bytes total;
  for (CellObserver::MemberState& member_state : cell_snapshot->member_states) {
    if (member_state.is_waiting) continue;
    const bool is_here = member_state.presence == Presence::here;
    Adder& adder = reading.adders.emplace_back(
        Adder{member_state.identity, member_state.presence == Presence::left ? "left"
                                     : member_state.is_sealed                ? "closed"
                                     : is_here                               ? "adding"
                                                                             : "lost"});
    adder.has_closed = member_state.is_sealed;
    if (!member_state.entry || reading.fold.empty()) continue;
    Bytes own = std::move(*member_state.entry).release();
    adder.adds = StateView(own.data()).header().count;
    reading.adds += adder.adds;
    if (total.empty()) {
      total = std::move(own);
    } else {
      fold.merge(total, own.view());
    }
  }
  mark_failures(reading.adders);
  reading.is_final = !reading.adders.empty() &&
                     std::ranges::find(reading.adders, "adding", &Adder::state) == reading.adders.end();
  if (!total.empty()) reading.value = fold.finish(std::move(total));
  return reading;
}

}  // namespace fanfold::detail
