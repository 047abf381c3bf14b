#include "launch/remote/remote_launcher.hpp"

#include <gmock/gmock.h>

namespace fanfold::detail {
namespace {

std::string kind_of(std::string_view version) {
  const std::optional<Mpirun> mpirun = recognise_mpirun(version);
  return !mpirun ? "unknown" : mpirun->has_ulfm ? "ULFM" : mpirun->is_open_mpi ? "Open MPI" : "Hydra";
}

TEST(Mpirun, IsToldApartByItsVersion) {
  EXPECT_EQ(kind_of("mpirun.openmpi (OpenRTE) 4.1.4\n"), "Open MPI");
  EXPECT_EQ(kind_of("mpirun (Open MPI) 4.1.6\n"), "Open MPI");
  EXPECT_EQ(kind_of("mpirun (Open MPI) 5.0.11\n"), "ULFM");
  EXPECT_EQ(kind_of("HYDRA build details:\n    Version:   4.0.2\n"), "Hydra");
  EXPECT_EQ(kind_of("Intel(R) MPI Library for Linux* OS, Version 2021.10\n"), "Hydra");
  EXPECT_EQ(kind_of("Usage: mpirun [Open MPI or mpich]\n"), "unknown");
}

}  // namespace
}  // namespace fanfold::detail
