// All that Fanfold asks of an MPI, as a C interface. Any change to it needs a new version.
#pragma once

#include <stdint.h>  // NOLINT(*-deprecated-headers)

extern "C" {

enum { fanfold_mpi_version = 1, fanfold_mpi_any_rank = -1 };

/// The bits of an `MPI_Comm` or an `MPI_Request`. A request that is over is zero.
using FanfoldMpiHandle = uint64_t;

struct FanfoldMpiTraits {
  int allows_threads;
  /// Whether the job goes on after a rank's death, as under ULFM.
  int survives_deaths;
};

/// A function that returns an `int` gives 0, or an error for `explain`, unless its comment says otherwise.
struct FanfoldMpi {
  int version;
  /// "Open MPI" or "MPICH".
  const char* family;
  void (*explain)(int error, char* text, int capacity);

  /// True or false.
  int (*is_initialized)();
  int (*is_finalized)();
  /// Initialises MPI if nobody has. `on_finalize` runs when anybody finalises it, while it still works.
  int (*start)(void (*on_finalize)(), FanfoldMpiTraits* traits);
  void (*finalize)();
  void (*abort)(int status);

  FanfoldMpiHandle (*world)();
  /// Fails for a null communicator, and for an intercommunicator.
  int (*locate)(FanfoldMpiHandle comm, int* rank, int* size);
  /// `copy` must stay where it is until the request is over.
  int (*duplicate)(FanfoldMpiHandle comm, FanfoldMpiHandle* copy, FanfoldMpiHandle* request);
  /// Makes errors return instead of ending the job.
  int (*return_errors)(FanfoldMpiHandle comm);
  void (*release)(FanfoldMpiHandle comm);

  int (*send)(const void* bytes, int size, int to, int tag, FanfoldMpiHandle comm, FanfoldMpiHandle* request);
  /// From any rank, it may give no request while no message has come.
  int (*receive)(void* bytes, int size, int from, int tag, FanfoldMpiHandle comm, FanfoldMpiHandle* request);
  /// Gives the sender, if it ends a receive. After an error the request may or may not be over.
  int (*test)(FanfoldMpiHandle* request, int* from);
  void (*cancel)(FanfoldMpiHandle* request);
  /// Lists the ranks that are known to be dead, lets receives from any rank go on, and returns their count.
  int (*list_dead)(FanfoldMpiHandle comm, int* ranks, int capacity);
};

__attribute__((visibility("default"))) const FanfoldMpi* fanfold_mpi_plugin();
}
