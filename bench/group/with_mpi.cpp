// An MPI's side of the C++ group rows. By default, an error in MPI ends the job.

#include <mpi.h>

#include "cases.hpp"

namespace {

using bench::Doubles;

class MpiBoard {
 public:
  MpiBoard() {
    MPI_Win_create(&value_, sizeof value_, sizeof value_, MPI_INFO_NULL, MPI_COMM_WORLD, &window_);
  }
  MpiBoard(const MpiBoard&) = delete;
  MpiBoard& operator=(const MpiBoard&) = delete;
  // Freeing is collective, so a member that has failed would hang in it.
  ~MpiBoard() {
    if (std::uncaught_exceptions() == 0) MPI_Win_free(&window_);
  }

  void publish(std::int64_t value) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window_);
    value_ = value;
    MPI_Win_unlock(0, window_);
  }
  std::int64_t read() {
    std::int64_t value = 0;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window_);
    MPI_Get(&value, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, window_);
    MPI_Win_unlock(0, window_);
    return value;
  }
  // An owner that slept would stall its readers. This one goes on to idle in the next collective.
  static void rest(double /*seconds*/) {}

 private:
  std::int64_t value_ = 0;
  MPI_Win window_ = MPI_WIN_NULL;
};

class MpiSide {
 public:
  MpiSide() {
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
  }

  int rank() const { return rank_; }
  int size() const { return size_; }
  static void barrier() { MPI_Barrier(MPI_COMM_WORLD); }
  static double sum(double value) { return reduced(value, MPI_SUM); }
  static double max(double value) { return reduced(value, MPI_MAX); }
  static void allreduce(Doubles in, Doubles out) {
    MPI_Allreduce(in.data(), out.data(), count(in), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }
  static void broadcast(Doubles values) {
    MPI_Bcast(values.data(), count(values), MPI_DOUBLE, 0, MPI_COMM_WORLD);
  }
  static void scatter(Doubles all, Doubles own) {
    MPI_Scatter(all.data(), count(own), MPI_DOUBLE, own.data(), count(own), MPI_DOUBLE, 0, MPI_COMM_WORLD);
  }
  static void gather(Doubles own, Doubles all) {
    MPI_Gather(own.data(), count(own), MPI_DOUBLE, all.data(), count(own), MPI_DOUBLE, 0, MPI_COMM_WORLD);
  }
  static MpiBoard board() { return {}; }
  static void leave() { MPI_Finalize(); }

 private:
  static int count(Doubles values) { return static_cast<int>(values.size()); }
  static double reduced(double value, MPI_Op op) {
    double result = 0;
    MPI_Allreduce(&value, &result, 1, MPI_DOUBLE, op, MPI_COMM_WORLD);
    return result;
  }

  int rank_ = 0;
  int size_ = 0;
};

}  // namespace

int main(int argc, char** argv) { return bench::run_cases<MpiSide>(argc, argv); }
