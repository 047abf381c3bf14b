#include "command/local_fork_server.hpp"

#include <sys/wait.h>

#include <array>
#include <filesystem>

#include "base/text.hpp"
#include "command/command_workload.hpp"
#include "os/process.hpp"
#include "os/program.hpp"

namespace fanfold::detail {
namespace {

/// Empty if it does not answer as Python does.
std::string python_version_of(const std::string& path) {
  auto [from_child, to_parent] = make_pipe();
  const Invocation probe{path,
                         {path, "-S", "-c", "import sys; sys.stdout.write('%d.%d' % sys.version_info[:2])"}};
  const StartedChild child = start_program(probe, {.output = to_parent.get()});
  to_parent.reset();
  std::array<char, 16> answer{};
  const ssize_t size = ::read(from_child.get(), answer.data(), answer.size());
  from_child.reset();
  int status = 0;
  ::waitpid(child.pid, &status, 0);
  return status == 0 && size > 0 ? std::string(answer.data(), static_cast<std::size_t>(size)) : "";
}

// The coordinator's own installation has the packages that its tasks expect, so it comes first.
ExecutedForkServer local_python(const ExecutedForkServer& wanted) {
  std::error_code ignored;
  const std::string beside = std::filesystem::read_symlink(own_executable, ignored).parent_path() / "python3";
  std::vector<std::string> others;
  for (const std::string& name : {wanted.executable, beside, std::string("python3")}) {
    const std::optional<std::string> path = find_program(name);
    const std::string version = path ? python_version_of(*path) : "";
    if (version.empty()) continue;
    if (version != wanted.python_version) {
      const std::string other = fmt::format("Python {} ({})", version, *path);
      if (std::ranges::find(others, other) == others.end()) others.push_back(other);
      continue;
    }
    if (name == wanted.executable) return wanted;
    ExecutedForkServer fork_server{*path, wanted.portable_arguments};
    fork_server.arguments.insert(fork_server.arguments.begin(), *path);
    return fork_server;
  }
  throw InvalidInput(
      fmt::format("the coordinator has Python {}, but this worker has {}; put that version on its PATH",
                  wanted.python_version, others.empty() ? "no Python" : listed(others)));
}

}  // namespace

ExecutedForkServer local_fork_server(const ExecutedForkServer& wanted) {
  if (wanted.kind == ExecutedForkServer::Kind::fanfold_command) return command_fork_server();
  if (wanted.kind == ExecutedForkServer::Kind::python) return local_python(wanted);
  if (find_program(wanted.executable)) return wanted;
  throw InvalidInput(fmt::format("the coordinator's program, {}, is not at that path on this worker's host",
                                 excerpt(wanted.executable, 200)));
}

}  // namespace fanfold::detail
