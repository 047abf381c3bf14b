#include "launch/remote/mpirun.hpp"

#include "base/text.hpp"
#include "fanfold/error.hpp"
#include "os/subprocess.hpp"

namespace fanfold::detail {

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

std::string answer_of(const std::string& program, const std::string& flag) {
  constexpr double seconds_to_answer = 10;
  const CompletedProcess answer = ask({program, flag}, Deadline(seconds_to_answer));
  return answer.output + answer.errors;
}

Mpirun identify_mpirun(const std::string& path) {
  const std::string version = answer_of(path, "--version");
  if (const std::optional<Mpirun> known = recognise_mpirun(version)) return *known;
  throw InvalidInput(
      fmt::format("{} is neither Open MPI's nor of the MPICH family: to --version it says {}. Put another "
                  "first on PATH, or launch through ssh",
                  path, excerpt(version, 200)));
}

}  // namespace fanfold::detail
