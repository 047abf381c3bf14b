#include "os/server_process.hpp"

#include <spawn.h>

#include <cstdio>
#include <filesystem>
#include <iostream>

namespace fanfold::detail {

pid_t spawn_with_socket(const Invocation& invocation, std::span<const std::string> environment, int socket,
                        int target, bool closes_others) {
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, socket, target);
  if (closes_others) {
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
      const int descriptor = std::stoi(entry.path().filename());
      if (descriptor > target) ::posix_spawn_file_actions_addclose(&actions, descriptor);
    }
  }
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t child = 0;
  const int failure =
      ::posix_spawn(&child, invocation.path.c_str(), &actions, &attributes,
                    pointers_to(invocation.arguments).data(), pointers_to(environment).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) throw_errno("start " + invocation.path, failure);
  return child;
}

pid_t flush_and_fork() {
  std::cout.flush();
  std::fflush(nullptr);
  const pid_t child = ::fork();
  if (child < 0) throw_errno("start a process");
  return child;
}

}  // namespace fanfold::detail
