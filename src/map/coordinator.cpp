#include "map/coordinator.hpp"

#include <cstdio>

#include "base/process.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "map/hosts/hub.hpp"
#include "map/hosts/ranks.hpp"
#include "map/hosts/redis_gateway.hpp"
#include "map/keeper.hpp"
#include "map/local_pool.hpp"

namespace fanfold::detail {
namespace {

void warn_of_shortage(const std::string& words) { tell_user("warning: " + words); }

std::unique_ptr<PoolService> start_service(const PoolSpec& spec) {
  const PoolPlace place = find_pool_place(spec.engine, spec.job);
  const PoolSize size = check_pool(spec);
  const Duration liveness = liveness_period();
  const Demand demand = demand_of(spec);
  if (!place.is_mpi() && size.workers > 0 && demand.needs_threads && demand.threads > usable_cores())
    warn_of_shortage(text("a task has {} threads, but only {} can be used", demand.threads,
                          counted(usable_cores(), "core")));
  if (!place.spans_hosts()) return std::make_unique<LocalPool>(spec, size, liveness);
  if (!place.is_mpi() && size.workers == 0 && spec.workers != 0) {
    warn_of_shortage(
        text("only workers will run tasks, since on this host {}",
             demand.shortage(demand.runners_for(usable_cores()), usable_cores(), visible_devices().size())));
  }

  const auto mail = std::make_shared<HostMail>();
  const auto& keeper = std::get<ExecutedKeeper>(spec.keeper);
  std::unique_ptr<Gateway> gateway =
      place.is_mpi() ? open_mpi_gateway(keeper, demand, spec.workers != 0, mail, spec.check_interrupts)
                     : open_redis_gateway(place, demand, size, mail, spec.check_interrupts);
  return std::make_unique<Hub>(PoolTerms{keeper, spec.setup, demand}, std::move(gateway), mail,
                               spec.log_sink);
}

}  // namespace

Coordinator::Coordinator(const PoolSpec& spec)
    : generation_(fork_generation()), spans_hosts_(find_pool_place(spec.engine, spec.job).spans_hosts()) {
  if (started_as_keeper()) {
    throw PoolBroken("this program was started to serve a pool: its main must call fanfold::init first");
  }
  service_ = start_service(spec);
}

// A fork has neither the thread nor the right to end the runners.
Coordinator::~Coordinator() {
  if (is_inherited()) std::ignore = service_.release();
}

bool Coordinator::is_inherited() const { return fork_generation() != generation_; }

void Coordinator::check_not_inherited() const {
  if (is_inherited())
    throw PoolBroken("this pool belongs to the parent process; make a new one after a fork");
}

PoolService& Coordinator::service() const {
  check_not_inherited();
  return *service_;
}

unsigned Coordinator::workers() const { return service_->workers(); }

std::vector<WorkerReport> Coordinator::report_workers() { return service().report_workers(); }

void Coordinator::stock(const Stock& code) { service().stock(code); }

void Coordinator::share(const Stock& changes) { service().share(changes); }

JobId Coordinator::open(JobSpec spec) { return service().open(std::move(spec)); }

void Coordinator::push(JobId job, Range range, const ItemBlock& block, Index first, Haste haste) {
  service().push(job, range, block, first, haste);
}

Appetite Coordinator::wait_for_appetite(JobId job, std::size_t ahead_bytes, TimePoint deadline) {
  return service().wait_for_appetite(job, ahead_bytes, deadline);
}

void Coordinator::complete(JobId job) { service().complete(job); }

void Coordinator::resume(JobId job) { service().resume(job); }

void Coordinator::stop(JobId job, Running running) { service().stop(job, running); }

bool Coordinator::withdraw(JobId job, Index index) { return service().withdraw(job, index); }

bool Coordinator::has_started(JobId job, Index index) { return service().has_started(job, index); }

std::optional<Outcome> Coordinator::await(JobId job, Index index, Duration patience) {
  return service().await(job, index, patience);
}

bool Coordinator::wait_until_idle(TimePoint deadline) { return service().wait_until_idle(deadline); }

void Coordinator::close() {
  if (!is_inherited()) service_->close();
}

}  // namespace fanfold::detail
