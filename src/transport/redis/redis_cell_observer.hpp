#pragma once

#include "transport/cell_observer.hpp"
#include "transport/redis/url.hpp"

namespace fanfold::detail {

/// Null if no such job is running. Throws as `open_redis_wire` does.
std::unique_ptr<CellObserver> open_redis_cell_observer(const RedisUrl& url, const std::string& job,
                                                       const std::string& cell_store,
                                                       const Deadline& deadline);

}  // namespace fanfold::detail
