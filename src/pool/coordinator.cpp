#include "pool/coordinator.hpp"

#include <cstdio>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "os/process.hpp"
#include "pool/cluster/cluster_pool.hpp"
#include "pool/cluster/ranks.hpp"
#include "pool/cluster/redis_gateway.hpp"
#include "pool/local/local_pool.hpp"
#include "pool/runner/fork_server.hpp"

namespace fanfold::detail {
namespace {

void warn_of_shortage(const std::string& words) { print_message("warning: " + words); }

std::unique_ptr<PoolService> start_service(const PoolSpec& spec) {
  const PoolAddress place = find_pool_address(spec.engine, spec.job);
  const PoolSize size = check_pool(spec);
  const Duration liveness = liveness_period();
  const ResourceRequest resources = resources_of(spec);
  if (!place.is_mpi() && size.workers > 0 && resources.needs_threads && resources.threads > usable_cores())
    warn_of_shortage(fmt::format("a task has {} threads, but only {} can be used", resources.threads,
                                 counted(usable_cores(), "core")));
  if (!place.spans_hosts()) return std::make_unique<LocalPool>(spec, size, liveness);
  if (!place.is_mpi() && size.workers == 0 && spec.workers != 0) {
    warn_of_shortage(fmt::format(
        "only workers will run tasks, since on this host {}",
        resources.shortage(resources.runners_for(usable_cores()), usable_cores(), visible_devices().size())));
  }

  const auto event_queue = std::make_shared<HostEventQueue>();
  const auto& fork_server = std::get<ExecutedForkServer>(spec.fork_server);
  std::unique_ptr<Gateway> gateway =
      place.is_mpi()
          ? open_mpi_gateway(fork_server, resources, spec.workers != 0, event_queue, spec.check_interrupts)
          : open_redis_gateway(place, resources, size, event_queue, spec.check_interrupts);
  return std::make_unique<ClusterPool>(AgentConfig{fork_server, spec.setup, resources}, std::move(gateway),
                                       event_queue, spec.log_sink);
}

}  // namespace

Coordinator::Coordinator(const PoolSpec& spec)
    : generation_(fork_generation()), spans_hosts_(find_pool_address(spec.engine, spec.job).spans_hosts()) {
  if (started_as_fork_server()) {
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

void Coordinator::share_code(const SharedBlobs& code) { service().share_code(code); }

void Coordinator::share_data(const SharedBlobs& changes) { service().share_data(changes); }

JobId Coordinator::open(JobSpec spec) { return service().open(std::move(spec)); }

void Coordinator::push(JobId job, Range range, const ItemBlock& block, Index first,
                       FlushPolicy flush_policy) {
  service().push(job, range, block, first, flush_policy);
}

ItemDemand Coordinator::wait_for_item_demand(JobId job, std::size_t ahead_bytes, TimePoint deadline) {
  return service().wait_for_item_demand(job, ahead_bytes, deadline);
}

void Coordinator::complete(JobId job) { service().complete(job); }

void Coordinator::resume(JobId job) { service().resume(job); }

void Coordinator::stop(JobId job, Running running) { service().stop(job, running); }

bool Coordinator::withdraw(JobId job, Index index) { return service().withdraw(job, index); }

bool Coordinator::has_started(JobId job, Index index) { return service().has_started(job, index); }

std::optional<Outcome> Coordinator::await(JobId job, Index index, Duration timeout) {
  return service().await(job, index, timeout);
}

bool Coordinator::wait_until_idle(TimePoint deadline) { return service().wait_until_idle(deadline); }

void Coordinator::close() {
  if (!is_inherited()) service_->close();
}

}  // namespace fanfold::detail
