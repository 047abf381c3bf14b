#include "transport/mpi/join.hpp"

#include "base/text.hpp"
#include "transport/mpi/fabric.hpp"
#include "transport/mpi/mpi_wire.hpp"
#include "transport/net/remote_mesh.hpp"

namespace fanfold::detail {
namespace {

// The hello goes out even from a rank that is to be refused, so that no other waits for it.
std::shared_ptr<MpiWire> open_wire_of_group(const std::shared_ptr<MpiFabric>& fabric, JoinSpec place,
                                            Deadline& deadline) {
  place.rank = fabric->rank();
  place.size = fabric->size();
  std::shared_ptr<MpiWire> wire = MpiWire::open(fabric, Rendezvous::hello(place).view(), deadline);
  Rendezvous rendezvous;
  for (MemberId rank = 0; rank < fabric->size(); ++rank) {
    std::optional<Blob>& hello = wire->hellos()[rank];
    place.rank = rank;
    if (!hello) hello = Blob::own(Rendezvous::hello(place, {.role = Role::worker}));
    rendezvous.on_joined(rank, hello->view());
    if (rendezvous.has_rank(rank)) continue;
    throw Mismatch(fmt::format(
        "the calls do not match: MPI rank {} opens a pool, or joins with another on_loss than rank 0", rank));
  }
  return wire;
}

void check_against_mpi(const JoinSpec& place, const MpiFabric& fabric) {
  if (place.rank.value_or(fabric.rank()) == fabric.rank() &&
      place.size.value_or(fabric.size()) == fabric.size())
    return;
  throw InvalidInput(fmt::format(
      "MPI makes this process rank {} of {}, but it was given another rank or size. On the mpi engine, "
      "start the members with mpirun or srun, and give neither",
      fabric.rank(), fabric.size()));
}

}  // namespace

std::shared_ptr<Wire> open_mpi_wire(ByteView hello, Deadline& deadline) {
  return MpiWire::open(world_fabric(), hello, deadline);
}

Admission enter_mpi_job(const JoinSpec& place, const std::optional<Communicator>& comm, Deadline& deadline) {
  const std::shared_ptr<MpiFabric> fabric = comm ? fabric_over(comm->bits()) : world_fabric();
  // A caller's communicator serves one group, and its copy goes when all have left that.
  const std::shared_ptr<void> on_return(nullptr, [&](void*) {
    if (comm) fabric->end(0);
  });
  std::shared_ptr<MpiWire> wire = open_wire_of_group(fabric, place, deadline);
  check_against_mpi(place, *fabric);
  return RemoteMesh::enter(std::move(wire), place, deadline).value();
}

}  // namespace fanfold::detail
