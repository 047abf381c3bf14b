#include "cli/worker_arguments.hpp"

#include <unistd.h>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "cli/flag_values.hpp"
#include "cli/map_arguments.hpp"
#include "command/worker_command.hpp"

namespace fanfold::detail {
namespace {

constexpr const char* worker_help = R"(
Usage: fanfold worker --engine URL --job NAME [-j N] [--idle SECONDS]

Options:
  -h,--help                   Print this help message and exit
  --engine URL                redis://[user:password@]host[:port][/db]; default: FANFOLD_ENGINE
  --job NAME                  The pool's name; default: FANFOLD_JOB
  -j,--jobs N                 Tasks at a time; default: the pool's workers, else the cores
  --idle SECONDS              How long to wait for a coordinator to come or come back (300)

A worker may join at any time, before the coordinator too. It needs the coordinator's job key,
in FANFOLD_KEY. On SIGTERM it finishes its tasks and leaves.

Example:
  fanfold worker --engine redis://head --job sweep
)";

[[noreturn]] void refuse_worker_words(std::string_view fault) {
  throw InvalidInput(text("{}: see `fanfold worker --help`", fault));
}

bool worker_flag_takes_value(const std::string& flag) {
  if (flag == "-h" || flag == "--help") return false;
  for (const char* known : {"--engine", "--job", "-j", "--jobs", "--idle"}) {
    if (flag == known) return true;
  }
  refuse_worker_words(text("there is no flag {}", excerpt(flag)));
}

void take_worker_flag(const std::string& flag, const std::string& value, WorkerRequest& request) {
  try {
    if (value.empty()) throw InvalidInput("the value is empty");
    if (flag == "--engine") request.engine = value;
    if (flag == "--job") request.job = value;
    if (flag == "-j" || flag == "--jobs") request.workers = parse_jobs(value);
    if (flag == "--idle") request.idle = parse_duration(value);
  } catch (const InvalidInput& error) {
    throw InvalidInput(text("{} {}: {}", flag, excerpt(value), error.what()));
  }
}

}  // namespace

int worker_from_arguments(std::span<const std::string> arguments) {
  const std::vector<std::string> words = take_flags(arguments, worker_flag_takes_value);
  WorkerRequest request;
  for (auto word = words.begin(); word != words.end(); word += 2) {
    if (!worker_flag_takes_value(*word)) {
      write_all(STDOUT_FILENO, bytes_of(text("{}{}", worker_summary, worker_help)), "write standard output");
      return 0;
    }
    take_worker_flag(*word, *std::next(word), request);
  }
  // The word is not quoted, since it may be a URL with a password.
  if (!arguments.empty()) refuse_worker_words("a worker takes only flags");
  return run_worker(request);
}

}  // namespace fanfold::detail
