#pragma once

#include "pool/cluster/gateway.hpp"

namespace fanfold::detail {

class Wire;

/// Founds the job, and founds it anew whenever Redis loses it. Waits for an earlier run of the job to end,
/// and throws `InvalidInput` if it does not.
std::unique_ptr<Gateway> open_redis_gateway(const PoolAddress& address, const ResourceRequest& resources,
                                            const PoolSize& own, std::shared_ptr<HostEventQueue> event_queue,
                                            Deadline::InterruptCheck check);

/// A worker's wire, once the job has a coordinator, or null at the deadline. `on_answer` is called whenever
/// Redis has answered. Throws as `open_redis_wire` does, and for a coordinator of another version.
std::shared_ptr<Wire> join_redis_pool(const PoolAddress& address, std::optional<unsigned> workers,
                                      Deadline& deadline, FunctionRef<void()> on_answer);

}  // namespace fanfold::detail
