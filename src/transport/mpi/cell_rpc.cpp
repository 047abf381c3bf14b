#include "transport/mpi/cell_rpc.hpp"

#include <list>

#include "base/text.hpp"

namespace fanfold::detail {
namespace {

/// Ranks hear of a death within milliseconds of each other.
constexpr Duration pause_before_asking_again = 500us;

}  // namespace

/// One request, from its sending until its caller is done with it.
class CellRpc::Call {
 public:
  Call(CellRpc& cell_rpc, MemberId home, RpcKind rpc_kind, const Packet& content) : cell_rpc_(cell_rpc) {
    const std::lock_guard lock(cell_rpc_.mutex_);
    number_ = ++cell_rpc_.last_call_;
    server_ = cell_rpc_.cell_replica_.first_in_chain(home);
    PacketWriter out =
        CellReplica::start(rpc_kind, {number_, cell_rpc_.me(), cell_rpc_.cell_replica_.deaths()});
    out.put_raw(content.body.view());
    Packet request{out.finish().body, content.attachments};
    if (cell_rpc_.has_hung_up_) {
      end(RpcKind::again);
      return;
    }
    cell_rpc_.calls_[number_] = this;
    try {
      cell_rpc_.post(server_, std::move(request));
    } catch (...) {
      cell_rpc_.calls_.erase(number_);
      throw;
    }
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() {
    const std::lock_guard lock(cell_rpc_.mutex_);
    cell_rpc_.calls_.erase(number_);
  }

  void end(RpcKind outcome, Packet answer = {}) {
    if (is_over_) return;
    outcome_ = outcome;
    answer_ = std::move(answer);
    is_over_ = true;
  }

  /// Nothing if it must be asked again.
  std::optional<Packet> await(Deadline& deadline) {
    if (!cell_rpc_.fabric_.await([this] { return is_over_.load(); }, deadline)) throw_timeout(deadline);
    if (outcome_ == RpcKind::answer) return std::move(answer_);
    if (outcome_ == RpcKind::lost) {
      throw EngineLost(
          fmt::format("the job's boards, counters and tallies are lost: more than {} ranks that held them "
                      "died at once",
                      backups));
    }
    std::this_thread::sleep_for(pause_before_asking_again);
    if (deadline.next_sleep() == Duration::zero()) throw_timeout(deadline);
    return std::nullopt;
  }

 private:
  [[noreturn]] void throw_timeout(const Deadline& deadline) const {
    throw Timeout(
        fmt::format("a board, counter or tally waited {:g} s for MPI rank {}{}, which may be stopped",
                    deadline.seconds(), server_, cell_rpc_.has_backups() ? " or a backup of it" : ""));
  }

  CellRpc& cell_rpc_;
  std::uint64_t number_ = 0;
  MemberId server_ = 0;
  RpcKind outcome_ = RpcKind::again;
  Packet answer_;
  std::atomic<bool> is_over_{false};
};

CellRpc::CellRpc(MpiFabric& fabric, MpiLabel label, const Deadline& timeout)
    : fabric_(fabric),
      label_(label),
      timeout_(timeout),
      cell_replica_(fabric.rank(), fabric.size(), fabric.survives_deaths() ? backups : 0) {}

bool CellRpc::on_message(Packet message) {
  const auto rpc_kind = static_cast<RpcKind>(message.body.view().front());
  if (rpc_kind == RpcKind::changed) return true;
  const std::lock_guard lock(mutex_);
  deliver(std::move(message));
  return rpc_kind == RpcKind::removed;
}

void CellRpc::deliver(Packet message) {
  PacketReader in(std::move(message));
  const auto rpc_kind = in.get<RpcKind>();
  const auto request_id = in.get<CellReplica::RequestId>();
  if (rpc_kind != RpcKind::answer && rpc_kind != RpcKind::again && rpc_kind != RpcKind::lost) {
    cell_replica_.on_rpc(rpc_kind, request_id, in);
    carry_out();
  } else if (const auto call = calls_.find(request_id.call); call != calls_.end()) {
    call->second->end(rpc_kind, in.packet());
  }
}

// What ends a wait goes through MPI even to this rank, since the caller may not call the wire's listener.
void CellRpc::post(MemberId to, Packet message) {
  const auto rpc_kind = static_cast<RpcKind>(message.body.view().front());
  if (to == me() && rpc_kind != RpcKind::changed && rpc_kind != RpcKind::removed)
    return deliver(rpc_kind == RpcKind::answer ? private_copy(message) : std::move(message));
  fabric_.transport().send(to, label_, message);
}

void CellRpc::carry_out() {
  for (CellReplica::Order& order : cell_replica_.take_orders()) post(order.to, std::move(order.message));
}

void CellRpc::on_death(MemberId rank, bool was_absent) {
  const std::lock_guard lock(mutex_);
  cell_replica_.on_death(rank, was_absent);
  carry_out();
  for (const auto& [number, call] : calls_) call->end(RpcKind::again);
}

void CellRpc::hang_up() {
  const std::lock_guard lock(mutex_);
  has_hung_up_ = true;
  for (const auto& [number, call] : calls_) call->end(RpcKind::again);
}

std::optional<Packet> CellRpc::ask(MemberId home, RpcKind rpc_kind, const Packet& content) {
  for (Deadline deadline = timeout_; !with_cell_replica([this](CellReplica&) { return has_hung_up_; });) {
    if (std::optional<Packet> answer = Call(*this, home, rpc_kind, content).await(deadline)) return answer;
  }
  return std::nullopt;
}

std::optional<Packet> CellRpc::ask_in_turn(FunctionRef<Packet(std::uint64_t)> log_entry) {
  const std::lock_guard lock(turn_);
  return ask(CellReplica::catalogue_home, RpcKind::decide, log_entry(++turns_));
}

void CellRpc::tell_all(RpcKind rpc_kind, const Packet& content) {
  Deadline deadline = timeout_;
  std::list<Call> calls;
  for (MemberId rank = 0; rank < fabric_.size(); ++rank) calls.emplace_back(*this, rank, rpc_kind, content);
  MemberId rank = 0;
  for (Call& call : calls) {
    if (!call.await(deadline)) ask(rank, rpc_kind, content);
    ++rank;
  }
}

void CellRpc::wake_all() {
  const Packet news = CellReplica::start(RpcKind::changed, {}).finish();
  const std::lock_guard lock(mutex_);
  for (MemberId rank = 0; rank < fabric_.size() && !has_hung_up_; ++rank) post(rank, news);
}

void CellRpc::commit(std::uint64_t cell_store, CellStore::Entry entry) {
  const std::lock_guard lock(mutex_);
  if (has_hung_up_) return;
  cell_replica_.commit(cell_store, std::move(entry));
  carry_out();
}

}  // namespace fanfold::detail
