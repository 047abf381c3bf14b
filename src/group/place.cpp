#include "group/place.hpp"

#include <unistd.h>

#include <array>
#include <charconv>

#include "base/settings.hpp"
#include "base/socket.hpp"
#include "base/text.hpp"

namespace fanfold::detail {
namespace {

unsigned within(std::string_view name, std::int64_t number, std::int64_t least, std::int64_t most) {
  if (number < least || number > most)
    throw InvalidInput(text("{} must be {} to {}, not {}", name, least, most, number));
  return static_cast<unsigned>(number);
}

std::optional<std::int64_t> number_in(const char* variable) {
  const std::optional<std::string> given = setting(variable);
  if (!given) return std::nullopt;
  std::int64_t number = 0;
  const char* end = given->data() + given->size();
  if (const auto read = std::from_chars(given->data(), end, number);
      read.ec != std::errc() || read.ptr != end) {
    throw InvalidInput(text("{} must be a whole number, not {}", variable, excerpt(*given)));
  }
  return number;
}

/// The variables that a launcher of MPI programs sets.
struct Launcher {
  const char* name;
  const char* rank;
  const char* size;
  /// Equal to `size`, or else to 1, if all ranks are on one host.
  const char* local_size;
  const char* hosts;
  /// What tells one launch from another. Without any, the ranks' common parent does.
  std::array<const char*, 2> launch;
};

// A batch script has Slurm's variables too, but those of a step only under srun.
constexpr std::array launchers{Launcher{"mpirun",
                                        "OMPI_COMM_WORLD_RANK",
                                        "OMPI_COMM_WORLD_SIZE",
                                        "OMPI_COMM_WORLD_LOCAL_SIZE",
                                        nullptr,
                                        {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"}},
                               Launcher{"mpirun", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", nullptr, {}},
                               Launcher{"srun",
                                        "SLURM_PROCID",
                                        "SLURM_STEP_NUM_TASKS",
                                        nullptr,
                                        "SLURM_STEP_NUM_NODES",
                                        {"SLURM_JOB_ID", "SLURM_STEP_ID"}}};

pid_t launching_process() {
  // A wrapper script may stand between, but the descriptor that MPICH's launcher left leads to it.
  const std::optional<std::int64_t> descriptor = number_in("PMI_FD");
  const std::optional<SocketPeer> launcher =
      descriptor ? peer_of(static_cast<int>(*descriptor)) : std::nullopt;
  return launcher ? launcher->process : ::getppid();
}

void complete_from_mpi_launcher(JoinOptions& options) {
  for (const Launcher& launcher : launchers) {
    const std::optional<std::int64_t> size = number_in(launcher.size);
    const std::optional<std::int64_t> spread =
        number_in(launcher.hosts != nullptr ? launcher.hosts : launcher.local_size);
    if (!size || !spread || !setting(launcher.rank)) continue;
    if (*spread != (launcher.hosts != nullptr ? 1 : *size)) {
      throw InvalidInput(
          text("{} has started ranks on several hosts, but this version of Fanfold has only the shm "
               "engine, for one",
               launcher.name));
    }
    options.rank = number_in(launcher.rank);
    options.size = size;
    if (options.job) return;
    options.job = launcher.name;
    for (const char* variable : launcher.launch) {
      *options.job +=
          "-" + (variable != nullptr ? setting(variable).value_or("") : std::to_string(launching_process()));
    }
    return;
  }
}

Role role_in_environment() {
  const std::string role = setting("FANFOLD_ROLE").value_or("worker");
  if (role == "worker") return Role::worker;
  if (role == "server") return Role::server;
  throw InvalidInput(text("FANFOLD_ROLE must be worker or server, not {}", excerpt(role)));
}

}  // namespace

Place find_place(const JoinOptions& options) {
  if (options.job && options.job->empty()) throw InvalidInput("the job's name is empty");
  JoinOptions given = options;
  Place place{.on_loss = options.on_loss};
  const std::optional<std::string> inherited_job = setting("FANFOLD_JOB");
  // The variables describe the launcher's job, and no other that the program may join as well.
  const bool is_inherited_job = !given.job || given.job == inherited_job;
  if (!given.job) given.job = inherited_job;
  if (is_inherited_job && inherited_job && (setting("FANFOLD_SIZE") || setting("FANFOLD_RANK"))) {
    const std::optional<std::int64_t> size = number_in("FANFOLD_SIZE");
    if (!given.rank) given.rank = number_in("FANFOLD_RANK");
    if (size && setting("FANFOLD_LAUNCHED")) place.launched = within("FANFOLD_SIZE", *size, 1, most_members);
    if (!given.size && (given.rank || place.launched == 0)) given.size = size;
    place.servers = within("FANFOLD_SERVERS", number_in("FANFOLD_SERVERS").value_or(0), 0, most_members);
    place.role = role_in_environment();
  } else if (!given.rank && !given.size && !setting("FANFOLD_LAUNCHED")) {
    complete_from_mpi_launcher(given);
  }

  if (given.size) place.size = within("size", *given.size, 1, most_members);
  if (given.rank) place.rank = within("rank", *given.rank, 0, given.size.value_or(most_members) - 1);
  if (given.job) {
    place.job = *given.job;
  } else if (place.size.value_or(1) == 1 && place.rank.value_or(0) == 0) {
    place.size = 1;
  } else {
    throw InvalidInput(
        "members find each other by the job's name: give job, or start them with fanfold launch");
  }
  return place;
}

}  // namespace fanfold::detail
