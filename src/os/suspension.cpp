#include "os/suspension.hpp"

#include <unistd.h>

#include <csignal>

#include "os/process.hpp"

namespace fanfold::detail {
namespace {

std::vector<pid_t> stop_descendants() {
  std::vector<pid_t> stopped;
  std::vector<pid_t> tree = children_of(::getpid());
  for (std::size_t next = 0; next < tree.size(); ++next) {
    const pid_t process = tree[next];
    if (!is_stopped(process) && ::kill(process, SIGSTOP) == 0) stopped.push_back(process);
    for (const pid_t child : children_of(process)) tree.push_back(child);
  }
  return stopped;
}

}  // namespace

void Suspension::follow(pid_t leader) { set_in_force(is_stopped(leader)); }

void Suspension::set_in_force(bool is_in_force) {
  if (is_in_force) {
    if (!stopped_) stopped_ = stop_descendants();
  } else if (stopped_) {
    // Children first, so that no parent finds its child stopped.
    for (auto process = stopped_->rbegin(); process != stopped_->rend(); ++process) ::kill(*process, SIGCONT);
    stopped_.reset();
  }
}

}  // namespace fanfold::detail
