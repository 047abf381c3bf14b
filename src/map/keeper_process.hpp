#pragma once

#include <optional>

#include "base/fd.hpp"
#include "map/keeper_protocol.hpp"
#include "map/pool_spec.hpp"

namespace fanfold::detail {

/// A coordinator's handle on its keeper. Destroying it waits until all its descendants are gone.
class KeeperProcess {
 public:
  /// `threads` caps BLAS and OpenMP in the runners.
  KeeperProcess(const PoolSpec& spec, unsigned threads);
  KeeperProcess(const KeeperProcess&) = delete;
  KeeperProcess& operator=(const KeeperProcess&) = delete;
  ~KeeperProcess();

  /// Readable when there is news.
  int socket() const { return socket_.get(); }
  /// Never blocks. False if the keeper cannot take the request now.
  bool ask(KeeperRequest request, std::span<const int> files = {});
  std::optional<KeeperNews> next_news();
  /// Whether `next_news` has found the keeper gone.
  bool is_gone() const { return gone_; }
  /// Kills it with its descendants if it still lives, and tells how it ended.
  std::string kill();

 private:
  std::uint32_t family_;
  Fd socket_;
  pid_t process_ = 0;
  bool gone_ = false;
};

}  // namespace fanfold::detail
