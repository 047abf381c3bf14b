// Host files, cluster files, and what schedulers print. No scheduler is called.
#include "base/text.hpp"
#include "batch/allocation.hpp"
#include "batch/job_script.hpp"
#include "fuzz/targets.hpp"
#include "launch/host_file.hpp"

namespace fanfold::detail::fuzz {
namespace {

void require_usable(const std::vector<Host>& hosts) {
  for (const Host& host : hosts) {
    require(!host.name.empty() && !host.name.starts_with('-') &&
                host.name.find_first_of(" \t\n,;'\"$`") == std::string::npos,
            "a host's name is harmless on a command line");
    require(host.slots > 0, "a host has a slot");
  }
}

}  // namespace

void host_file(std::string_view input) {
  constexpr unsigned ranks = 5;
  for (const NumberAfterHost number : {NumberAfterHost::slots, NumberAfterHost::port}) {
    const std::vector<Host> hosts = parse_host_file(std::string(input), "hosts", number);
    require_usable(hosts);
    require(fill_slots(hosts, ranks).size() == ranks, "each rank has a host");
  }
}

void cluster_file(std::string_view input) {
  ClusterFile cluster;
  try {
    cluster = ClusterFile::parse(std::string(input), "c.ini");
  } catch (const InvalidInput& error) {
    require(std::string_view(error.what()).starts_with("c.ini:"), "a refusal names the file");
    throw;
  }
  const JobDescription description = accepted([&] { return describe_cluster(cluster); });
  for (const std::string& directive : description.directives)
    require(directive.find('\n') == std::string::npos, "a directive is one line");
  accepted([&] { return job_script(description, 1); });
}

// A line with the backend's name, or with PE_HOSTFILE. Each reply is then a digit for its exit status and its
// output, and ends in a form feed.
void scheduler_replies(std::string_view input) {
  const std::string_view backend = take_until(input, '\n');
  if (backend == "PE_HOSTFILE") return require_usable(parse_grid_engine_hosts(std::string(input)));
  const Scheduler& scheduler = scheduler_of({.backend = std::string(backend)});
  const auto next_reply = [&input](const std::vector<std::string>& /*command*/) {
    std::string_view reply = take_until(input, '\f');
    const int status = static_cast<int>(take_byte(reply) % 2);
    return CompletedProcess{status, std::string(reply), ""};
  };
  const std::string id = scheduler.id_in(next_reply({}).output);
  if (id.empty()) throw Error("there is no id");
  require(id.front() >= '0' && id.front() <= '9' && id.find_first_of(" \t\n") == std::string::npos,
          "an id is one word, and no option");
  const QueueState state = scheduler.read_state(id, next_reply);
  require(state.kind == QueueState::Kind::gone || !state.word.empty(), "a state has the scheduler's word");
}

}  // namespace fanfold::detail::fuzz
