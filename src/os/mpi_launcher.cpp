#include "os/mpi_launcher.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/range.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "fanfold/error.hpp"
#include "os/process.hpp"
#include "os/program.hpp"
#include "os/socket.hpp"

namespace fanfold::detail {
namespace {

struct LauncherVariables {
  const MpiFamily* family;
  const char* rank;
  const char* size;
  /// All ranks are on one host if `local_size` equals `size`, or if `hosts` is 1. A launcher sets one of the
  /// two.
  const char* local_size;
  const char* hosts;
  /// The variables that distinguish one launch from another. If there are none, the pid of the ranks' common
  /// parent is used.
  std::array<const char*, 2> launch;
};

// A batch script has Slurm's variables too, but those of a step only under srun.
constexpr std::array launcher_variables{
    LauncherVariables{&open_mpi_family,
                      "OMPI_COMM_WORLD_RANK",
                      "OMPI_COMM_WORLD_SIZE",
                      "OMPI_COMM_WORLD_LOCAL_SIZE",
                      nullptr,
                      {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"}},
    LauncherVariables{&mpich_family, "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", nullptr, {}},
    LauncherVariables{nullptr,
                      "SLURM_PROCID",
                      "SLURM_STEP_NUM_TASKS",
                      nullptr,
                      "SLURM_STEP_NUM_NODES",
                      {"SLURM_JOB_ID", "SLURM_STEP_ID"}}};

constexpr std::array<std::string_view, 7> launcher_programs{
    "prterun", "prted", "prte", "orterun", "orted", "hydra_pmi_proxy", "mpiexec.hydra"};

pid_t launching_process() {
  // The parent may be a wrapper script, but the peer of MPICH's PMI socket is always the launcher.
  const std::optional<std::int64_t> descriptor = number_setting("PMI_FD");
  const std::optional<SocketPeer> launcher =
      descriptor ? peer_of(static_cast<int>(*descriptor)) : std::nullopt;
  return launcher ? launcher->process : ::getppid();
}

std::optional<std::string> name_of_launch(const LauncherVariables& variables, bool is_on_one_host) {
  const std::string program = variables.family != nullptr ? "mpirun" : "srun";
  if (variables.launch[0] != nullptr) {
    return fmt::format("{}-{}-{}", program, setting(variables.launch[0]).value_or(""),
                       setting(variables.launch[1]).value_or(""));
  }
  return is_on_one_host ? std::optional(fmt::format("{}-{}", program, launching_process())) : std::nullopt;
}

}  // namespace

std::string MpiLauncher::name() const {
  return family != nullptr ? fmt::format("{}'s mpirun", family->name) : "srun";
}

std::optional<MpiLauncher> find_mpi_launcher() {
  for (const LauncherVariables& variables : launcher_variables) {
    const std::optional<std::int64_t> size = number_setting(variables.size);
    const std::optional<std::int64_t> spread =
        number_setting(variables.hosts != nullptr ? variables.hosts : variables.local_size);
    if (!size || !spread || !setting(variables.rank)) continue;
    const bool is_on_one_host = *spread == (variables.hosts != nullptr ? 1 : *size);
    return MpiLauncher{variables.family, *number_setting(variables.rank), *size, is_on_one_host,
                       name_of_launch(variables, is_on_one_host)};
  }
  return std::nullopt;
}

std::optional<MpiLaunch> mpi_launch() {
  const std::optional<MpiLauncher> launcher =
      setting("FANFOLD_LAUNCHED") ? std::nullopt : find_mpi_launcher();
  if (!launcher) return std::nullopt;
  if (launcher->rank < 0 || launcher->rank >= launcher->size || launcher->size > max_members) {
    throw InvalidInput(fmt::format("{} has made this process rank {} of {}, but a job has 1 to {} ranks",
                                   launcher->name(), launcher->rank, launcher->size, max_members));
  }
  return MpiLaunch{static_cast<unsigned>(launcher->rank), static_cast<unsigned>(launcher->size)};
}

bool is_mpi_variable(std::string_view name) {
  constexpr std::array<std::string_view, 8> prefixes{"OMPI_", "PMIX_",     "PMI_",         "PRTE_",
                                                     "HYDI_", "MPI_LOCAL", "SLURM_PROCID", "SLURM_STEP_NUM_"};
  return !name.starts_with("OMPI_ALLOW_RUN_AS_ROOT") &&
         std::ranges::any_of(prefixes, [name](std::string_view prefix) { return name.starts_with(prefix); });
}

std::optional<std::string> mpi_prefix() {
  std::error_code unreadable;
  for (pid_t process = ::getppid(); process > 0; process = parent_of(process)) {
    const std::filesystem::path program =
        std::filesystem::read_symlink(fmt::format("/proc/{}/exe", process), unreadable);
    if (std::ranges::find(launcher_programs, program.filename().native()) != launcher_programs.end())
      return program.parent_path().parent_path();
  }
  const std::optional<std::string> on_path = find_program("mpirun");
  if (!on_path) return std::nullopt;
  return std::filesystem::canonical(*on_path, unreadable).parent_path().parent_path();
}

}  // namespace fanfold::detail
