// Fanfold's plug-in for one family of MPIs. It only translates. To build it for the MPI of your site:
//   mpicxx -shared -fPIC -O2 mpi_plugin.cpp -o mpi-openmpi.so        (or mpi-mpich.so)
#include "mpi_plugin.hpp"

#define OMPI_SKIP_MPICXX 1
#define MPICH_SKIP_MPICXX 1
#include <dlfcn.h>
#include <mpi.h>

#include <cstdio>
#include <cstring>

namespace {

using Handle = FanfoldMpiHandle;

#if defined(OPEN_MPI)
const char* const family = "Open MPI";
#elif defined(MPICH_VERSION)
const char* const family = "MPICH";
#else
#error "Fanfold needs an MPI of the Open MPI or the MPICH family"
#endif

template <class Native>
Native native(Handle handle) {
  Native result;
  std::memcpy(static_cast<void*>(&result), &handle, sizeof(Native));  // NOLINT(bugprone-sizeof-expression)
  return result;
}

template <class Native>
Handle handle_of(Native given) {
  Handle handle = 0;
  // NOLINTNEXTLINE(bugprone-sizeof-expression)
  std::memcpy(&handle, static_cast<const void*>(&given), sizeof(Native));
  return handle;
}

int keep(int error, const MPI_Request& made, Handle* request) {
  *request = error != MPI_SUCCESS || made == MPI_REQUEST_NULL ? 0 : handle_of(made);
  return error;
}

// Fault tolerance is looked up by name, so that one build serves the versions with it and those without.
template <class Type>
Type* optional_symbol(const char* name) {
  return reinterpret_cast<Type*>(dlsym(RTLD_DEFAULT, name));
}

void explain(int error, char* text, int capacity) {
  char whole[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  MPI_Error_string(error, whole, &length);
  std::snprintf(text, static_cast<size_t>(capacity), "%.*s", length, whole);
}

int is_initialized() {
  int flag = 0;
  MPI_Initialized(&flag);
  return flag;
}

int is_finalized() {
  int flag = 0;
  MPI_Finalized(&flag);
  return flag;
}

int return_errors(Handle comm) { return MPI_Comm_set_errhandler(native<MPI_Comm>(comm), MPI_ERRORS_RETURN); }

// MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF.
int on_attribute_deleted(MPI_Comm /*comm*/, int /*key*/, void* hook, void* /*state*/) {
  reinterpret_cast<void (*)()>(hook)();
  return MPI_SUCCESS;
}

int start(void (*on_finalize)(), FanfoldMpiTraits* traits) {
  int level = MPI_THREAD_SINGLE;
  const int error = is_initialized() != 0 ? MPI_Query_thread(&level)
                                          : MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
  if (error != MPI_SUCCESS) return error;
  const bool* has_ulfm = optional_symbol<bool>("ompi_ftmpi_enabled");
  traits->allows_threads = level == MPI_THREAD_MULTIPLE;
  traits->survives_deaths = has_ulfm != nullptr && *has_ulfm;
  // MPI_Finalize's own barrier would wait for ever for a host whose ranks are all dead.
  bool* skips_barrier = optional_symbol<bool>("ompi_async_mpi_finalize");
  if (traits->survives_deaths != 0 && skips_barrier != nullptr) *skips_barrier = true;
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_attribute_deleted, &key, nullptr);
  return MPI_Comm_set_attr(MPI_COMM_SELF, key, reinterpret_cast<void*>(on_finalize));
}

void finalize() { MPI_Finalize(); }

void abort_job(int status) { MPI_Abort(MPI_COMM_WORLD, status); }

Handle world() { return handle_of<MPI_Comm>(MPI_COMM_WORLD); }

int locate(Handle handle, int* rank, int* size) {
  MPI_Comm comm = native<MPI_Comm>(handle);
  int is_inter = 0;
  if (handle == 0 || comm == MPI_COMM_NULL || MPI_Comm_test_inter(comm, &is_inter) != MPI_SUCCESS ||
      is_inter != 0) {
    return MPI_ERR_COMM;
  }
  MPI_Comm_rank(comm, rank);
  return MPI_Comm_size(comm, size);
}

int duplicate(Handle comm, Handle* copy, Handle* request) {
  MPI_Request made = MPI_REQUEST_NULL;
  return keep(MPI_Comm_idup(native<MPI_Comm>(comm), reinterpret_cast<MPI_Comm*>(copy), &made), made, request);
}

void release(Handle handle) {
  MPI_Comm comm = native<MPI_Comm>(handle);
  MPI_Comm_free(&comm);
}

int send(const void* bytes, int size, int to, int tag, Handle comm, Handle* request) {
  MPI_Request made = MPI_REQUEST_NULL;
  return keep(MPI_Isend(bytes, size, MPI_BYTE, to, tag, native<MPI_Comm>(comm), &made), made, request);
}

int receive(void* bytes, int size, int from, int tag, Handle comm, Handle* request) {
  MPI_Request made = MPI_REQUEST_NULL;
  int source = from == fanfold_mpi_any_rank ? MPI_ANY_SOURCE : from;
#if defined(MPICH_VERSION)
  // Over UCX, MPICH 5.0 never completes a receive from any rank whose message had arrived before it.
  if (source == MPI_ANY_SOURCE) {
    MPI_Status status;
    int has_come = 0;
    const int error = MPI_Iprobe(source, tag, native<MPI_Comm>(comm), &has_come, &status);
    if (error != MPI_SUCCESS || has_come == 0) return keep(error, made, request);
    source = status.MPI_SOURCE;
  }
#endif
  return keep(MPI_Irecv(bytes, size, MPI_BYTE, source, tag, native<MPI_Comm>(comm), &made), made, request);
}

// After a death, Open MPI 5 sets an error on a pending receive from any rank, and keeps the error even when a
// living rank's message completes that receive.
bool only_warned_of_death([[maybe_unused]] int error) {
#if defined(OPEN_MPI)
  constexpr int proc_failed_pending = 76;  // older headers lack the name
  int kind = MPI_SUCCESS;
  return MPI_Error_class(error, &kind) == MPI_SUCCESS && kind == proc_failed_pending;
#else
  return false;
#endif
}

int test(Handle* request, int* from) {
  MPI_Request tested = native<MPI_Request>(*request);
  MPI_Status status;
  int is_over = 0;
  int error = MPI_Test(&tested, &is_over, from != nullptr ? &status : MPI_STATUS_IGNORE);
  if (error != MPI_SUCCESS && is_over != 0) {
    if (tested != MPI_REQUEST_NULL) MPI_Request_free(&tested);
    if (from != nullptr && only_warned_of_death(error)) error = MPI_SUCCESS;
  }
  if (tested == MPI_REQUEST_NULL || is_over != 0) *request = 0;
  if (from != nullptr && error == MPI_SUCCESS && is_over != 0) *from = status.MPI_SOURCE;
  return error;
}

void cancel(Handle* request) {
  MPI_Request cancelled = native<MPI_Request>(*request);
  MPI_Cancel(&cancelled);
  MPI_Wait(&cancelled, MPI_STATUS_IGNORE);
  *request = 0;
}

int list_dead(Handle handle, int* ranks, int capacity) {
  auto* acknowledge = optional_symbol<int(MPI_Comm)>("MPIX_Comm_failure_ack");
  auto* acknowledged = optional_symbol<int(MPI_Comm, MPI_Group*)>("MPIX_Comm_failure_get_acked");
  MPI_Comm comm = native<MPI_Comm>(handle);
  MPI_Group dead = MPI_GROUP_NULL;
  if (acknowledge == nullptr || acknowledged == nullptr || acknowledge(comm) != MPI_SUCCESS ||
      acknowledged(comm, &dead) != MPI_SUCCESS || dead == MPI_GROUP_EMPTY) {
    return 0;
  }
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Comm_group(comm, &all);
  int count = 0;
  MPI_Group_size(dead, &count);
  if (count > capacity) count = capacity;
  for (int index = 0; index < count; ++index) MPI_Group_translate_ranks(dead, 1, &index, all, &ranks[index]);
  MPI_Group_free(&all);
  MPI_Group_free(&dead);
  return count;
}

}  // namespace

const FanfoldMpi* fanfold_mpi_plugin() {
  static const FanfoldMpi plugin = {fanfold_mpi_version,
                                    family,
                                    explain,
                                    is_initialized,
                                    is_finalized,
                                    start,
                                    finalize,
                                    abort_job,
                                    world,
                                    locate,
                                    duplicate,
                                    return_errors,
                                    release,
                                    send,
                                    receive,
                                    test,
                                    cancel,
                                    list_dead};
  return &plugin;
}
