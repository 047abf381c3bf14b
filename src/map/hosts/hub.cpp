#include "map/hosts/hub.hpp"

#include "base/process.hpp"
#include "base/text.hpp"

namespace fanfold::detail {
namespace {

std::unique_ptr<Agent> start_own_agent(PoolTerms terms, const Gateway::Plan& plan, HostMail& mail) {
  if (plan.own_workers == 0) return nullptr;
  terms.devices = plan.own_devices;
  Site site{[](const ExecutedKeeper& keeper) { return keeper; }, plan.own_workers, false};
  return std::make_unique<Agent>(plan.pool, std::move(terms), std::move(site), [&mail](Packet frame) {
    mail.put(HostMail::Said{own_host, std::move(frame)});
  });
}

}  // namespace

Hub::Hub(const PoolTerms& terms, std::unique_ptr<Gateway> gateway, std::shared_ptr<HostMail> mail,
         LogSink log_sink)
    : mail_(std::move(mail)),
      gateway_(std::move(gateway)),
      own_agent_(start_own_agent(terms, gateway_->plan(), *mail_)),
      workers_(gateway_->plan().workers),
      board_(terms, gateway_->plan(), real_time, std::move(log_sink)),
      thread_(start_thread("ff-hub", [this] { serve(); })) {}

// An exception leaves the board in doubt, so it breaks the pool.
template <class Change>
void Hub::apply(Change change) {
  const std::lock_guard lock(mutex_);
  if (breakage_) return;
  try {
    change();
  } catch (...) {
    break_down(describe_current_exception());
  }
  changed_.notify_all();
}

template <class Change>
void Hub::request(Change change) {
  apply(change);
  mail_->wake();
}

void Hub::break_down(const std::string& reason) {
  breakage_ = reason;
  board_.abandon(reason);
  mail_->wake();
}

void Hub::serve() {
  const unsigned planned = workers_;
  TimePoint next;
  for (bool is_broken = false; !is_broken;) {
    std::deque<HostMail::News> news = mail_->take(next);
    apply([&] {
      for (; !news.empty(); news.pop_front()) board_.hear(std::move(news.front()));
      next = board_.tend();
      workers_ = std::max(planned, board_.dispatcher().runners());
    });
    std::unique_lock lock(mutex_);
    is_broken = breakage_.has_value();
    HostBoard::Output output = board_.take_output();
    lock.unlock();
    try {
      send(std::move(output));
    } catch (...) {
      apply([] { throw; });
    }
  }
  own_agent_.reset();
  gateway_.reset();
}

void Hub::send(HostBoard::Output output) {
  for (auto& [host, frame] : output.frames) {
    host == own_host ? own_agent_->take(std::move(frame)) : gateway_->send(host, std::exchange(frame, {}));
  }
  for (const std::string& warning : output.warnings) tell_user("warning: " + warning);
}

void Hub::close() {
  const std::lock_guard closing(closing_);
  apply([this] { break_down("the pool has been shut down"); });
  if (thread_.joinable()) thread_.join();
}

std::vector<WorkerReport> Hub::report_workers() {
  const std::lock_guard lock(mutex_);
  return breakage_ ? std::vector<WorkerReport>() : board_.report_workers();
}

void Hub::stock(const Stock& code) {
  apply([&] { board_.stock(code); });
}

void Hub::share(const Stock& changes) {
  request([&] { board_.share(changes); });
}

JobId Hub::open(JobSpec spec) {
  const std::lock_guard lock(mutex_);
  if (breakage_) throw PoolBroken(*breakage_);
  return board_.open(std::move(spec));
}

void Hub::push(JobId job, Range range, const ItemBlock& block, Index first, Haste haste) {
  request([&] { board_.push(job, range, block, first, haste); });
}

Appetite Hub::wait_for_appetite(JobId job, std::size_t ahead_bytes, TimePoint deadline) {
  std::unique_lock lock(mutex_);
  Appetite appetite = Appetite::later;
  changed_.wait_until(lock, deadline,
                      [&] { return (appetite = board_.appetite(job, ahead_bytes)) != Appetite::later; });
  return appetite;
}

void Hub::complete(JobId job) {
  request([&] { board_.dispatcher().complete(job); });
}

void Hub::resume(JobId job) {
  request([&] { board_.dispatcher().set_paused(job, false); });
}

void Hub::stop(JobId job, Coordinator::Running running) {
  request([&] { board_.dispatcher().stop(job, running == Coordinator::Running::kill); });
}

bool Hub::withdraw(JobId job, Index index) {
  bool withdrawn = false;
  request([&] { withdrawn = board_.withdraw(job, index); });
  return withdrawn;
}

bool Hub::has_started(JobId job, Index index) {
  const std::lock_guard lock(mutex_);
  return !board_.dispatcher().is_waiting(job, index);
}

bool Hub::wait_until_idle(TimePoint deadline) {
  std::unique_lock lock(mutex_);
  return changed_.wait_until(lock, deadline, [&] { return !board_.has_jobs(); });
}

}  // namespace fanfold::detail
