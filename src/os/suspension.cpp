#include "os/suspension.hpp"

#include <unistd.h>

#include <csignal>

#include "os/process.hpp"

namespace fanfold::detail {

void Suspension::follow(pid_t leader) { set_in_force(is_stopped(leader)); }

void Suspension::set_in_force(bool is_in_force) {
  if (is_in_force && !stopped_) {
    std::vector<pid_t>& stopped = stopped_.emplace();
    walk_trees(children_of(::getpid()), [&](pid_t process) {
      if (!is_stopped(process) && ::kill(process, SIGSTOP) == 0) stopped.push_back(process);
    });
  } else if (!is_in_force && stopped_) {
    // Children first, so that no parent finds its child stopped.
    for (auto process = stopped_->rbegin(); process != stopped_->rend(); ++process) ::kill(*process, SIGCONT);
    stopped_.reset();
  }
}

}  // namespace fanfold::detail
