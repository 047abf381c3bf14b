#include "map/hosts/host_board.hpp"

#include "base/overloaded.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "map/pool_service.hpp"
#include "value/encoding.hpp"

namespace fanfold::detail {
namespace {

constexpr Duration host_tick_period = 25ms;
// An item that Redis has no room for would end every incarnation.
constexpr unsigned most_fruitless_outages = 3;

}  // namespace

HostBoard::HostBoard(PoolTerms terms, Gateway::Plan plan, ReadClock now, LogSink log_sink)
    : terms_(std::move(terms)), plan_(std::move(plan)), now_(now), log_sink_(std::move(log_sink)) {
  if (plan_.own_workers > 0) hosts_.emplace(own_host, "the coordinator's host");
}

std::vector<WorkerReport> HostBoard::report_workers() const {
  std::vector<WorkerReport> reports;
  reports.reserve(hosts_.size());
  for (const auto& [host, name] : hosts_) reports.push_back({host, name, dispatcher_.state_of(host)});
  return reports;
}

void HostBoard::stock(const Stock& code) {
  storeroom_.add(code);
  for (const auto& entry : hosts_) offer(entry.first, code);
}

void HostBoard::share(const Stock& changes) {
  update_stock(shared_, changes);
  for (const auto& entry : hosts_) send_stock(entry.first, changes);
}

void HostBoard::offer(HostId host, const Stock& code) {
  if (host == own_host) return send_stock(host, code);
  PacketWriter frame = start_frame(plan_.pool, FrameKind::stock);
  write_stock(frame, {});
  frame.put_size(code.size());
  for (const auto& [digest, content] : code) frame.put(Parcel{digest, content.size()});
  output_.frames.emplace_back(host, frame.finish());
}

void HostBoard::send_stock(HostId host, const Stock& contents) {
  PacketWriter frame = start_frame(plan_.pool, FrameKind::stock);
  write_stock(frame, contents);
  frame.put_size(0);
  output_.frames.emplace_back(host, frame.finish());
}

JobId HostBoard::open(JobSpec spec) {
  const JobId job = ++last_job_;
  PacketWriter introduction = start_frame(plan_.pool, FrameKind::open_job, job, spec.header, spec.policy);
  spec.workplace.write(introduction);
  storeroom_.add(job, std::move(spec.workplace.inputs));
  encode(introduction, spec.program);
  jobs_.emplace(job, Job{introduction.finish(), {}, std::move(spec.inbox), spec.bounded});
  dispatcher_.open_job(job, spec.policy);
  dispatcher_.set_paused(job, spec.starts_paused);
  return job;
}

void HostBoard::push(JobId job, Range range, const ItemBlock& block, Index first, Haste haste) {
  if (!dispatcher_.takes_tasks(job)) return;
  jobs_.at(job).items.add(range, block, first);
  dispatcher_.add(job, range, haste == Haste::gather ? now_() + gathering_time : TimePoint());
}

Appetite HostBoard::appetite(JobId job, std::size_t ahead_bytes) const {
  if (!dispatcher_.takes_tasks(job)) return Appetite::never;
  const std::size_t bytes = jobs_.at(job).items.bytes();
  const bool is_short = dispatcher_.is_short(job, bytes >= most_item_bytes);
  return is_short || bytes < ahead_bytes ? Appetite::now : Appetite::later;
}

bool HostBoard::withdraw(JobId job, Index index) {
  const bool withdrawn = dispatcher_.withdraw(job, index);
  if (withdrawn) jobs_.at(job).items.settle({index, index + 1});
  return withdrawn;
}

void HostBoard::hear(HostMail::News news) {
  std::visit([this](auto& item) { handle(item); }, news);
}

void HostBoard::handle(const HostMail::Came& came) {
  hosts_.emplace(came.host, came.name);
  PoolTerms terms = terms_;
  terms.demand.workers = came.workers.value_or(terms.demand.workers);
  terms.devices = came.devices;
  PacketWriter frame = start_frame(plan_.pool, FrameKind::open_pool);
  terms.write(frame);
  output_.frames.emplace_back(came.host, frame.finish());
  if (!storeroom_.code().empty()) offer(came.host, storeroom_.code());
  if (!shared_.empty()) send_stock(came.host, shared_);
  refusal_.reset();
}

void HostBoard::handle(HostMail::Said& said) {
  if (!hosts_.contains(said.host)) return;
  dispatcher_.heard(said.host);
  const std::size_t bytes = said.frame.size();
  const std::size_t files = protocol::files_in(said.frame);
  PacketReader in(std::move(said.frame));
  const FrameKind kind = in.get<FrameHead>().kind;
  if (kind == FrameKind::report) handle_report(said.host, in, bytes, files);
  if (kind == FrameKind::log_record && log_sink_) log_sink_(in.blob());
  if (kind == FrameKind::want) handle_want(said.host, in);
  if (kind == FrameKind::ready) dispatcher_.add_host(said.host, in.get<unsigned>());
  if (kind == FrameKind::recalled) dispatcher_.recalled(said.host);
  if (kind == FrameKind::retiring) dispatcher_.retire_host(said.host);
  if (kind == FrameKind::unfit || kind == FrameKind::broken) handle_fault(said.host, kind, in.string());
}

void HostBoard::handle(const HostMail::Went& went) {
  if (!hosts_.contains(went.host)) return;
  const std::string name = hosts_.at(went.host);
  const bool has_left = went.how == Presence::left;
  const char* fate = has_left ? "has left" : went.how == Presence::died ? "has died" : "has fallen silent";
  drop_host(went.host, has_left ? std::nullopt : std::optional(text("({}) {}", name, fate)));
  if (hosts_.empty() && !plan_.admits_newcomers)
    throw PoolBroken(text("{} {}, and no other runs tasks", name, fate));
  if (!has_left) output_.warnings.push_back(text("{} {}; the pool goes on without it", name, fate));
}

void HostBoard::handle(const HostMail::Outage& outage) {
  bool cost_tasks = false;
  while (!hosts_.empty() && hosts_.rbegin()->first != own_host) {
    cost_tasks = cost_tasks || dispatcher_.holds_tasks(hosts_.rbegin()->first);
    drop_host(hosts_.rbegin()->first, std::nullopt);
  }
  if (cost_tasks) ++fruitless_outages_;
  if (hosts_.empty() && (!plan_.admits_newcomers || fruitless_outages_ >= most_fruitless_outages))
    throw PoolBroken(outage.reason);
  output_.warnings.push_back(text("{}; the pool goes on {}", outage.reason,
                                  plan_.admits_newcomers ? "as its workers come back" : "on this host"));
}

void HostBoard::handle(const HostMail::Isolated& isolated) {
  if (hosts_.empty()) throw PoolBroken(isolated.reason);
}

// An unfit worker says nothing about the next one, but runners that fail wherever they were tried do.
void HostBoard::handle_fault(HostId host, FrameKind kind, const std::string& reason) {
  if (host == own_host) throw PoolBroken(reason);
  const std::string fault = text("{} cannot serve the pool: {}", hosts_.at(host), reason);
  drop_host(host, std::nullopt);
  if (hosts_.empty() && (kind == FrameKind::broken || !plan_.admits_newcomers)) throw PoolBroken(fault);
  if (hosts_.empty()) refusal_ = {fault, now_() + liveness_period()};
  output_.warnings.push_back(fault);
}

void HostBoard::handle_want(HostId host, PacketReader& in) {
  PacketWriter frame = start_frame(plan_.pool, FrameKind::cuttings);
  while (in.bytes_left() > 0) {
    const std::optional<Blob> part = storeroom_.cut(in.get<Cutting>());
    if (!part) return send(host, FrameKind::cuttings);
    frame.put_blob(*part);
  }
  output_.frames.emplace_back(host, frame.finish());
}

void HostBoard::drop_host(HostId host, const std::optional<std::string>& how) {
  hosts_.erase(host);
  dispatcher_.lose_host(host, how);
}

void HostBoard::handle_report(HostId host, PacketReader& in, std::size_t bytes, std::size_t files) {
  const auto job = in.get<JobId>();
  const auto pace = in.get<Pace>();
  for (std::uint64_t left = in.size(); left > 0; --left) dispatcher_.returned(host, job, in.get<Range>());
  std::vector<protocol::Note> notes;
  const auto settle = [&](Range range, bool failed, auto& content) {
    if (dispatcher_.settled(host, job, range, failed)) {
      for (protocol::Note& note : notes) deliver({job, std::move(note)}, {});
      deliver({job, std::move(content), host}, range, std::exchange(bytes, 0), std::exchange(files, 0));
      if (host != own_host) fruitless_outages_ = 0;
    }
    notes.clear();
  };
  while (in.bytes_left() > 0) {
    std::visit(Overloaded{[&](Results&& results) { settle(results.range, false, results); },
                          [&](FoldNode&& node) { settle(node.range, false, node); },
                          [&](protocol::Failed&& failed) {
                            if (host != own_host) failed.failure.message += text(" [{}]", hosts_.at(host));
                            settle({failed.failure.index, failed.failure.index + 1}, true, failed);
                          },
                          [&](protocol::Note&& note) { notes.push_back(std::move(note)); },
                          [](BatchCost&& /*stays on its host*/) {}},
               protocol::read_record(in));
  }
  dispatcher_.paced(host, job, pace);
}

void HostBoard::deliver(Outcome outcome, Range settled, std::size_t bytes, std::size_t files) {
  Job& job = jobs_.at(outcome.job);
  job.items.settle(settled);
  // Decided before the outcome is put, so that whoever takes it resumes the job afterwards.
  if (job.bounded && job.inbox->is_full()) dispatcher_.set_paused(outcome.job, true);
  job.inbox->put(std::move(outcome), bytes, files);
}

TimePoint HostBoard::tend() {
  const TimePoint now = now_();
  if (refusal_ && has_jobs() && now >= refusal_->second)
    throw PoolBroken(refusal_->first + ". No other has come");
  if (now >= next_tick_) {
    next_tick_ = now + host_tick_period;
    dispatcher_.tick(now);
  }
  while (std::optional<HostDispatcher::Order> order = dispatcher_.next_order(now))
    std::visit([this](auto& given) { obey(given); }, *order);
  return has_jobs() ? std::min(next_tick_, dispatcher_.next_start().value_or(next_tick_)) : now + 1s;
}

void HostBoard::obey(const HostDispatcher::Assign& order) {
  const Job& job = jobs_.at(order.job);
  if (order.introduces) output_.frames.emplace_back(order.host, job.introduction);
  PacketWriter frame = start_frame(plan_.pool, FrameKind::assign, order.job, order.range);
  job.items.write_blocks(frame, order.range);
  output_.frames.emplace_back(order.host, frame.finish());
}

void HostBoard::obey(const HostDispatcher::Recall& order) {
  send(order.host, FrameKind::recall, order.job, order.count);
}

void HostBoard::obey(const HostDispatcher::Stop& order) {
  send(order.host, FrameKind::stop_job, order.job, order.kill);
}

void HostBoard::obey(Dispatcher::GiveUp& order) {
  const Range task{order.failure.index, order.failure.index + 1};
  deliver({order.job, protocol::Failed{std::move(order.failure), {}}}, task);
}

void HostBoard::obey(const HostDispatcher::End& order) {
  for (const HostId host : order.hosts) send(host, FrameKind::close_job, order.job);
  storeroom_.remove(order.job);
  jobs_.extract(order.job).mapped().inbox->put({order.job, Ended{order.halted, std::nullopt}});
}

void HostBoard::abandon(const std::string& reason) {
  for (auto& [id, job] : jobs_) job.inbox->put({id, Ended{false, reason}});
  jobs_.clear();
  dispatcher_ = {};
  for (const auto& entry : std::exchange(hosts_, {})) send(entry.first, FrameKind::close_pool);
}

}  // namespace fanfold::detail
