// A program that initialises MPI, lends Fanfold a part of its world, and finalises with the group still open.
#define OMPI_SKIP_MPICXX 1
#include <mpi.h>

#include <cstdio>
#include <fanfold/group.hpp>

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
  fanfold::Group part = fanfold::join({.comm = half});
  MPI_Comm_free(&half);
  const int in_part = part.allreduce(1);
  const int in_world = fanfold::join({.comm = MPI_COMM_WORLD}).allreduce(1);
  std::printf("%d: %d of %d\n", rank, in_part, in_world);
  MPI_Finalize();
}
