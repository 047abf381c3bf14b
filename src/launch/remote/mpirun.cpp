#include "launch/remote/mpirun.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include "base/process.hpp"
#include "base/text.hpp"
#include "fanfold/error.hpp"
#include "launch/tap.hpp"

namespace fanfold::detail {
namespace {

constexpr Duration time_to_answer = 10s;
constexpr std::size_t longest_answer = 1U << 20U;

}  // namespace

std::optional<Mpirun> recognise_mpirun(std::string_view version) {
  const auto says = [version](std::string_view words) {
    return version.find(words) != std::string_view::npos;
  };
  for (const std::string_view name : {"(Open MPI) ", "(OpenRTE) ", "(IBM Spectrum MPI) "}) {
    if (!says(name)) continue;
    const std::string number(version.substr(version.find(name) + name.size()));
    return Mpirun{true, name == "(Open MPI) " && std::strtol(number.c_str(), nullptr, 10) >= 5};
  }
  if (says("HYDRA build details") || says("Intel(R) MPI")) return Mpirun{};
  return std::nullopt;
}

Mpirun identify_mpirun(const std::string& path) {
  const std::string version = answer_of({path, {path, "--version"}});
  if (const std::optional<Mpirun> known = recognise_mpirun(version)) return *known;
  throw InvalidInput(
      text("{} is neither Open MPI's nor of the MPICH family: to --version it says {}. Put another "
           "first on PATH, or launch through ssh",
           path, excerpt(version, 200)));
}

std::string answer_of(const Invocation& question) {
  const Fd no_input = checked_fd(::open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null");
  Tap tap;
  Fd printed = tap.open();
  const StartedChild child = start_program(
      question,
      {.input = no_input.get(), .output = printed.get(), .errors = printed.get(), .leaves_terminal = true});
  printed.reset();
  std::string answer;
  const TimePoint deadline = Clock::now() + time_to_answer;
  while (tap.is_open() && Clock::now() < deadline && answer.size() < longest_answer) {
    Poller poller(deadline - Clock::now());
    tap.watch(poller);
    poller.wait();
    tap.serve(poller, [&](std::string_view piece) { answer += piece; });
  }
  kill_tree(child.pid);
  ::waitpid(child.pid, nullptr, 0);
  if (child.error != 0)
    throw InvalidInput(text("cannot run {}: {}", question.path, describe_errno(child.error)));
  if (tap.is_open())
    throw InvalidInput(text("{} {} does not come to an end", question.path, question.arguments.back()));
  return answer;
}

}  // namespace fanfold::detail
