#pragma once

#include "engine/peephole.hpp"
#include "engine/redis/url.hpp"

namespace fanfold::detail {

/// Null if no such job is running. Throws as `open_redis_wire` does.
std::unique_ptr<Peephole> open_redis_peephole(const RedisUrl& url, const std::string& job,
                                              const std::string& shelf, const Deadline& deadline);

}  // namespace fanfold::detail
