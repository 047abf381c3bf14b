#include "engine/mpi/errands.hpp"

#include <list>

#include "base/text.hpp"

namespace fanfold::detail {
namespace {

/// Ranks hear of a death within milliseconds of each other.
constexpr Duration pause_before_asking_again = 500us;

}  // namespace

/// One request, from its sending until its caller is done with it.
class Errands::Call {
 public:
  Call(Errands& errands, MemberId home, Errand errand, const Packet& content) : errands_(errands) {
    const std::lock_guard lock(errands_.mutex_);
    number_ = ++errands_.last_call_;
    server_ = errands_.depot_.first_in_chain(home);
    PacketWriter out = Depot::start(errand, {number_, errands_.me(), errands_.depot_.deaths()});
    out.put_raw(content.body.view());
    Packet request{out.finish().body, content.attachments};
    if (errands_.has_hung_up_) {
      end(Errand::again);
      return;
    }
    errands_.calls_[number_] = this;
    try {
      errands_.post(server_, std::move(request));
    } catch (...) {
      errands_.calls_.erase(number_);
      throw;
    }
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() {
    const std::lock_guard lock(errands_.mutex_);
    errands_.calls_.erase(number_);
  }

  void end(Errand outcome, Packet answer = {}) {
    if (is_over_) return;
    outcome_ = outcome;
    answer_ = std::move(answer);
    is_over_ = true;
  }

  /// Nothing if it must be asked again.
  std::optional<Packet> await(Deadline& deadline) {
    if (!errands_.fabric_.await([this] { return is_over_.load(); }, deadline)) throw_timeout(deadline);
    if (outcome_ == Errand::answer) return std::move(answer_);
    if (outcome_ == Errand::lost) {
      throw EngineLost(
          text("the job's boards, counters and tallies are lost: more than {} ranks that held them "
               "died at once",
               backups));
    }
    std::this_thread::sleep_for(pause_before_asking_again);
    if (deadline.next_sleep() == Duration::zero()) throw_timeout(deadline);
    return std::nullopt;
  }

 private:
  [[noreturn]] void throw_timeout(const Deadline& deadline) const {
    throw Timeout(text("a board, counter or tally waited {:g} s for MPI rank {}{}, which may be stopped",
                       deadline.seconds(), server_, errands_.has_backups() ? " or a backup of it" : ""));
  }

  Errands& errands_;
  std::uint64_t number_ = 0;
  MemberId server_ = 0;
  Errand outcome_ = Errand::again;
  Packet answer_;
  std::atomic<bool> is_over_{false};
};

Errands::Errands(MpiFabric& fabric, MpiLabel label, const Deadline& patience)
    : fabric_(fabric),
      label_(label),
      patience_(patience),
      depot_(fabric.rank(), fabric.size(), fabric.survives_deaths() ? backups : 0) {}

bool Errands::on_message(Packet message) {
  const auto errand = static_cast<Errand>(message.body.view().front());
  if (errand == Errand::changed) return true;
  const std::lock_guard lock(mutex_);
  deliver(std::move(message));
  return errand == Errand::removed;
}

void Errands::deliver(Packet message) {
  PacketReader in(std::move(message));
  const auto errand = in.get<Errand>();
  const auto ticket = in.get<Depot::Ticket>();
  if (errand != Errand::answer && errand != Errand::again && errand != Errand::lost) {
    depot_.on_errand(errand, ticket, in);
    carry_out();
  } else if (const auto call = calls_.find(ticket.call); call != calls_.end()) {
    call->second->end(errand, in.packet());
  }
}

// What ends a wait goes through MPI even to this rank, since the caller may not call the wire's listener.
void Errands::post(MemberId to, Packet message) {
  const auto errand = static_cast<Errand>(message.body.view().front());
  if (to == me() && errand != Errand::changed && errand != Errand::removed)
    return deliver(errand == Errand::answer ? private_copy(message) : std::move(message));
  fabric_.transport().send(to, label_, message);
}

void Errands::carry_out() {
  for (Depot::Order& order : depot_.take_orders()) post(order.to, std::move(order.message));
}

void Errands::on_death(MemberId rank, bool was_absent) {
  const std::lock_guard lock(mutex_);
  depot_.on_death(rank, was_absent);
  carry_out();
  for (const auto& [number, call] : calls_) call->end(Errand::again);
}

void Errands::hang_up() {
  const std::lock_guard lock(mutex_);
  has_hung_up_ = true;
  for (const auto& [number, call] : calls_) call->end(Errand::again);
}

std::optional<Packet> Errands::ask(MemberId home, Errand errand, const Packet& content) {
  for (Deadline deadline = patience_; !with_depot([this](Depot&) { return has_hung_up_; });) {
    if (std::optional<Packet> answer = Call(*this, home, errand, content).await(deadline)) return answer;
  }
  return std::nullopt;
}

std::optional<Packet> Errands::ask_in_turn(FunctionRef<Packet(std::uint64_t)> edict) {
  const std::lock_guard lock(turn_);
  return ask(Depot::catalogue_home, Errand::decide, edict(++turns_));
}

void Errands::tell_all(Errand errand, const Packet& content) {
  Deadline deadline = patience_;
  std::list<Call> calls;
  for (MemberId rank = 0; rank < fabric_.size(); ++rank) calls.emplace_back(*this, rank, errand, content);
  MemberId rank = 0;
  for (Call& call : calls) {
    if (!call.await(deadline)) ask(rank, errand, content);
    ++rank;
  }
}

void Errands::wake_all() {
  const Packet news = Depot::start(Errand::changed, {}).finish();
  const std::lock_guard lock(mutex_);
  for (MemberId rank = 0; rank < fabric_.size() && !has_hung_up_; ++rank) post(rank, news);
}

void Errands::commit(std::uint64_t shelf, Shelf::Entry entry) {
  const std::lock_guard lock(mutex_);
  if (has_hung_up_) return;
  depot_.commit(shelf, std::move(entry));
  carry_out();
}

}  // namespace fanfold::detail
