#include "launch/doctor.hpp"

#include "base/hash.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "os/process.hpp"
#include "os/program.hpp"
#include "transport/choice.hpp"
#include "transport/mpi/loader.hpp"
#include "transport/redis/url.hpp"
#include "transport/team.hpp"

namespace fanfold::detail {
namespace {

constexpr double seconds_for_a_trial = 5;

// Only joining a real job shows that the kernel, or the server and its access rights, suffice.
void join_trial_job(const std::string& engine) {
  Deadline deadline(seconds_for_a_trial);
  enter_job(engine, {.job = fmt::format("doctor-{:016x}", random_bits()), .rank = 0, .size = 1}, deadline);
}

Diagnosis diagnose(std::string name, FunctionRef<std::string()> trial) {
  try {
    return {name, true, trial()};
  } catch (const std::exception& error) {
    return {std::move(name), false, error.what()};
  }
}

std::string try_shm() {
  join_trial_job(spelling_of(Engine::shm));
  return counted(usable_cores(), "core");
}

std::string try_redis() {
  const std::string url = setting("FANFOLD_ENGINE").value_or("");
  if (!RedisUrl::matches(url)) {
    throw Error(fmt::format(
        "no server is named: {} redis-server or valkey-server, and set FANFOLD_ENGINE=redis://HOST",
        find_program("redis-server") || find_program("valkey-server") ? "start" : "install"));
  }
  join_trial_job(url);
  return RedisUrl::parse(url).server();
}

Diagnosis check_program(const std::string& program, std::string_view source) {
  const std::optional<std::string> path = find_program(program);
  return {program, path.has_value(), path ? *path : fmt::format("not on PATH; it comes with {}", source)};
}

}  // namespace

DoctorReport examine_machine() {
  DoctorReport report;
  report.engines.push_back(diagnose("shm", [] { return try_shm(); }));
  for (const MpiPluginReport& plugin : survey_mpi_plugins()) {
    const bool works = plugin.problem.empty();
    report.engines.push_back(
        {fmt::format("mpi ({})", plugin.family), works, works ? plugin.library : plugin.problem});
  }
  report.engines.push_back(diagnose("redis", [] { return try_redis(); }));
  report.launchers = {{"local", true, "fanfold launch"},
                      check_program("mpirun", "Open MPI or MPICH; on a cluster, try `module avail mpi`"),
                      check_program("srun", "Slurm, on a cluster's login nodes"),
                      check_program("ssh", "OpenSSH's client")};
  report.schedulers = {check_program("sbatch", "Slurm, on a cluster's login nodes"),
                       check_program("qsub", "PBS or Grid Engine, on a cluster's login nodes"),
                       check_program("bsub", "LSF, on a cluster's login nodes")};
  return report;
}

}  // namespace fanfold::detail
