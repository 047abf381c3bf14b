#include "transport/mpi/cell_rpc.hpp"

#include <list>

#include "base/text.hpp"

namespace fanfold::detail {
namespace {

/// Ranks learn of a death within milliseconds of each other.
constexpr Duration retry_pause = 500us;

}  // namespace

/// One request, from its sending until its caller is done with it.
class CellRpc::Call {
 public:
  Call(CellRpc& rpc, MemberId home, RpcKind kind, const Packet& content) : rpc_(rpc) {
    const std::lock_guard lock(rpc_.mutex_);
    number_ = ++rpc_.last_call_;
    server_ = rpc_.replica_.first_in_chain(home);
    PacketWriter out = CellReplica::start(kind, {number_, rpc_.me(), rpc_.replica_.deaths()});
    out.put_raw(content.body.view());
    Packet request{out.finish().body, content.attachments};
    if (rpc_.is_cancelled_) {
      end(RpcKind::retry);
      return;
    }
    rpc_.calls_[number_] = this;
    try {
      rpc_.post(server_, std::move(request));
    } catch (...) {
      rpc_.calls_.erase(number_);
      throw;
    }
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() {
    const std::lock_guard lock(rpc_.mutex_);
    rpc_.calls_.erase(number_);
  }

  void end(RpcKind outcome, Packet answer = {}) {
    if (is_over_) return;
    outcome_ = outcome;
    answer_ = std::move(answer);
    is_over_ = true;
  }

  /// Returns nothing if the request must be repeated.
  std::optional<Packet> await(Deadline& deadline) {
    if (!rpc_.mux_.await([this] { return is_over_.load(); }, deadline)) throw_timeout(deadline);
    if (outcome_ == RpcKind::answer) return std::move(answer_);
    if (outcome_ == RpcKind::lost) {
      throw EngineLost(
          fmt::format("the job's boards, counters and tallies are lost: more than {} ranks that held them "
                      "died at once",
                      backups));
    }
    std::this_thread::sleep_for(retry_pause);
    if (deadline.next_sleep() == Duration::zero()) throw_timeout(deadline);
    return std::nullopt;
  }

 private:
  [[noreturn]] void throw_timeout(const Deadline& deadline) const {
    throw Timeout(
        fmt::format("a board, counter or tally waited {:g} s for MPI rank {}{}, which may be stopped",
                    deadline.seconds(), server_, rpc_.has_backups() ? " or a backup of it" : ""));
  }

  CellRpc& rpc_;
  std::uint64_t number_ = 0;
  MemberId server_ = 0;
  RpcKind outcome_ = RpcKind::retry;
  Packet answer_;
  std::atomic<bool> is_over_{false};
};

CellRpc::CellRpc(MpiMultiplexer& mux, MpiLabel label, const Deadline& timeout)
    : mux_(mux),
      label_(label),
      timeout_(timeout),
      replica_(mux.rank(), mux.size(), mux.survives_deaths() ? backups : 0) {}

bool CellRpc::on_message(Packet message) {
  const auto kind = static_cast<RpcKind>(message.body.view().front());
  if (kind == RpcKind::changed) return true;
  const std::lock_guard lock(mutex_);
  deliver(std::move(message));
  return kind == RpcKind::removed;
}

void CellRpc::deliver(Packet message) {
  PacketReader in(std::move(message));
  const auto kind = in.get<RpcKind>();
  const auto request_id = in.get<CellReplica::RequestId>();
  if (kind != RpcKind::answer && kind != RpcKind::retry && kind != RpcKind::lost) {
    replica_.on_rpc(kind, request_id, in);
    send_orders();
  } else if (const auto call = calls_.find(request_id.call); call != calls_.end()) {
    call->second->end(kind, in.packet());
  }
}

// A message that wakes waiting threads goes through MPI even to this rank, because only the polling thread
// may call the wire's listener.
void CellRpc::post(MemberId to, Packet message) {
  const auto kind = static_cast<RpcKind>(message.body.view().front());
  if (to == me() && kind != RpcKind::changed && kind != RpcKind::removed)
    return deliver(kind == RpcKind::answer ? private_copy(message) : std::move(message));
  mux_.transport().send(to, label_, message);
}

void CellRpc::send_orders() {
  for (CellReplica::Order& order : replica_.take_orders()) post(order.to, std::move(order.message));
}

void CellRpc::on_death(MemberId rank, bool was_absent) {
  const std::lock_guard lock(mutex_);
  replica_.on_death(rank, was_absent);
  send_orders();
  for (const auto& [number, call] : calls_) call->end(RpcKind::retry);
}

void CellRpc::cancel_calls() {
  const std::lock_guard lock(mutex_);
  is_cancelled_ = true;
  for (const auto& [number, call] : calls_) call->end(RpcKind::retry);
}

std::optional<Packet> CellRpc::request(MemberId home, RpcKind kind, const Packet& content) {
  for (Deadline deadline = timeout_; !with_replica([this](CellReplica&) { return is_cancelled_; });) {
    if (std::optional<Packet> answer = Call(*this, home, kind, content).await(deadline)) return answer;
  }
  return std::nullopt;
}

std::optional<Packet> CellRpc::request_serially(FunctionRef<Packet(std::uint64_t)> log_entry) {
  const std::lock_guard lock(serialising_);
  return request(CellReplica::metadata_home, RpcKind::append, log_entry(++serial_count_));
}

void CellRpc::send_to_all(RpcKind kind, const Packet& content) {
  Deadline deadline = timeout_;
  std::list<Call> calls;
  for (MemberId rank = 0; rank < mux_.size(); ++rank) calls.emplace_back(*this, rank, kind, content);
  MemberId rank = 0;
  for (Call& call : calls) {
    if (!call.await(deadline)) request(rank, kind, content);
    ++rank;
  }
}

void CellRpc::wake_all() {
  const Packet news = CellReplica::start(RpcKind::changed, {}).finish();
  const std::lock_guard lock(mutex_);
  for (MemberId rank = 0; rank < mux_.size() && !is_cancelled_; ++rank) post(rank, news);
}

void CellRpc::commit(std::uint64_t cell_store, CellStore::Entry entry) {
  const std::lock_guard lock(mutex_);
  if (is_cancelled_) return;
  replica_.commit(cell_store, std::move(entry));
  send_orders();
}

}  // namespace fanfold::detail
