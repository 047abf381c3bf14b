#include "batch/login_agent.hpp"

#include "base/settings.hpp"
#include "base/text.hpp"
#include "os/program.hpp"
#include "os/subprocess.hpp"

namespace fanfold::detail {
namespace {

constexpr int no_fanfold = 97;
constexpr double seconds_for_a_look = 600;
constexpr double seconds_for_a_transfer = 6 * 3600;

/// After the setup, it becomes the first `fanfold` that it finds.
std::string login_agent_script(const HandleRecord& handle) {
  const std::string& python = handle.python;
  std::vector<std::string> places{"fanfold", handle.program};
  if (handle.remote.empty()) std::swap(places[0], places[1]);
  if (const std::size_t slash = python.rfind('/'); slash != std::string::npos)
    places.insert(places.begin(), python.substr(0, slash) + "/fanfold");
  const std::string search = fmt::format(
      R"(for f; do case $f in "~/"*) f=$HOME${{f#?}};; esac; FANFOLD_FOUND=$(command -v "$f") && export FANFOLD_FOUND && exec "$f" batch {}; done; exit {})",
      login_agent_role, no_fanfold);
  // The request follows on the input, which the setup must not read.
  std::string setup = handle.setup;
  if (!setup.empty() && handle.shell.find("csh") == std::string::npos)
    setup = fmt::format("export CLUSTERJOB_ID=\n{{ :\n{}\n}} </dev/null", setup);
  return fmt::format("{}\nexec sh -c {} sh {}\n", setup, shell_words({search}), shell_words(places));
}

// The script comes first on the input, since a login shell of the csh kind cannot take newlines in a word.
std::vector<std::string> command_to_login_agent(const HandleRecord& handle) {
  const std::string& shell = handle.shell;
  const std::string read = R"(IFS= read -r n && s=$(dd bs=1 count="$n" 2>/dev/null) && )";
  const std::string line = shell.find("csh") == std::string::npos
                               ? fmt::format("exec {} -c {}", shell, shell_words({read + R"(eval "$s")"}))
                               : shell_words({"sh", "-c", read + "exec " + shell + R"( -c "$s")"});
  if (handle.remote.empty()) return {"sh", "-c", line};
  const std::string options = handle.ssh == "ssh" ? "-o ConnectTimeout=30 -o ServerAliveInterval=15" : "";
  return {"sh", "-c", fmt::format(R"(exec {} {} "$@")", handle.ssh, options), "sh", handle.remote, line};
}

}  // namespace

Record ask_login_agent(const HandleRecord& handle, AgentRequest request, Deadline::InterruptCheck check) {
  request.version = FANFOLD_VERSION;
  request.liveness = fmt::format("{}", to_seconds(liveness_period()));
  request.id = handle.id;
  request.directory = handle.directory;
  const std::string script = login_agent_script(handle);
  const bool is_transfer = request.operation == AgentOperation::prepare ||
                           request.operation == AgentOperation::collect ||
                           request.operation == AgentOperation::fetch;
  const CompletedProcess answer =
      ask(command_to_login_agent(handle),
          Deadline(is_transfer ? seconds_for_a_transfer : seconds_for_a_look, check),
          fmt::format("{}\n{}{}", script.size(), script, to_record(request).encode()));

  const std::string where = handle.remote.empty() ? "this machine" : handle.remote;
  std::optional<Record> reply = Record::decode(answer.output);
  if (!reply && answer.status == no_fanfold) {
    throw InvalidInput(fmt::format(
        "there is no fanfold on {}. Install it there, and give `setup` or `python` in the cluster file "
        "to find it{}",
        where, answer.errors.empty() ? "" : ": " + answer.last_words()));
  }
  if (!reply)
    throw Unreachable(fmt::format("no answer from {}: {}", where,
                                  CompletedProcess{answer.status, "", answer.errors}.last_words()));
  const auto failure = from_record<AgentFailure>(*reply);
  if (failure.missing_folder) {
    throw FolderMissing(fmt::format(
        "the job's folder {} cannot be found. If it is gone for good, remove the handle to start over",
        *failure.missing_folder));
  }
  if (failure.refusal) throw InvalidInput(*failure.refusal);
  if (failure.error) throw Error(*failure.error);
  return std::move(*reply);
}

}  // namespace fanfold::detail
