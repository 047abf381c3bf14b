#include "group/tally_watch.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "fold/builtin.hpp"
#include "fold/state.hpp"
#include "group/tally.hpp"

namespace fanfold::detail {

TallyWatch::TallyWatch(const std::optional<std::string>& engine, const std::string& job,
                       const std::string& tally, Deadline deadline)
    : peephole_(open_peephole(engine, job, shelf_name(0, "tally", tally), deadline)),
      failures_(peephole_ ? open_peephole(engine, job, failures_name(0), deadline) : nullptr) {
  if (!failures_) throw InvalidInput(text("no job {} is running; check --job and --engine", excerpt(job)));
}

// Every reading looks, since after a job's end Redis keeps only the shelves that were being watched.
void TallyWatch::mark_failures(std::vector<Adder>& adders) {
  const std::optional<Peephole::Glimpse> failures = failures_->look();
  for (Adder& adder : adders) {
    const auto has_failed = [&adder](const Peephole::Seat& seat) {
      return seat.is_sealed && seat.identity.seniority == adder.identity.seniority;
    };
    if (failures && adder.state == "left" && !adder.has_closed &&
        std::ranges::any_of(failures->seats, has_failed))
      adder.state = "lost";
  }
}

std::optional<TallyWatch::Reading> TallyWatch::read() {
  std::optional<Peephole::Glimpse> glimpse = peephole_->look();
  if (!glimpse) return std::nullopt;
  std::ranges::stable_sort(glimpse->seats, {},
                           [](const Peephole::Seat& seat) { return seat.identity.seniority; });
  Reading reading{glimpse->kind.substr(0, glimpse->kind.find('\n'))};
  const BuiltinFold fold(FoldSpec::named(reading.fold));
  Bytes total;
  for (Peephole::Seat& seat : glimpse->seats) {
    if (seat.is_waiting) continue;
    const bool is_here = seat.presence == Presence::here;
    Adder& adder = reading.adders.emplace_back(Adder{seat.identity, seat.presence == Presence::left ? "left"
                                                                    : seat.is_sealed                ? "closed"
                                                                    : is_here                       ? "adding"
                                                                              : "lost"});
    adder.has_closed = seat.is_sealed;
    if (!seat.entry || reading.fold.empty()) continue;
    Bytes own = std::move(*seat.entry).release();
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
