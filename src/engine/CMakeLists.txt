file(READ redis/job.lua job_script)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS redis/job.lua)
configure_file(redis/job_script.cpp.in job_script.cpp @ONLY)

fanfold_layer(engine
  SOURCES admission.cpp choice.cpp death_watch.cpp places.cpp secrets.cpp standing.cpp
          shm/address.cpp shm/arena.cpp shm/cell.cpp shm/channel.cpp shm/directory.cpp shm/door.cpp shm/entrance.cpp
          shm/hall.cpp shm/lanes.cpp shm/link.cpp shm/mailbox.cpp shm/porter.cpp shm/rounds.cpp shm/shm_engine.cpp
          shm/shm_mesh.cpp shm/shm_peephole.cpp shm/shm_shelf.cpp shm/shm_team.cpp
          remote/agreement.cpp remote/muster.cpp remote/remote_mesh.cpp remote/remote_team.cpp remote/team_record.cpp
          redis/chunks.cpp redis/connection.cpp redis/counter_log.cpp redis/courier.cpp redis/entrance.cpp
          redis/job_key.cpp redis/redis_shelf.cpp redis/sealer.cpp
          redis/redis_notes.cpp redis/redis_peephole.cpp redis/redis_wire.cpp redis/session.cpp redis/stream.cpp redis/url.cpp
          mpi/catalogue.cpp mpi/depot.cpp mpi/entrance.cpp mpi/errands.cpp mpi/fabric.cpp mpi/launcher.cpp mpi/loader.cpp
          mpi/mpi_shelf.cpp mpi/mpi_wire.cpp mpi/notes.cpp mpi/progress.cpp mpi/runtime.cpp mpi/transport.cpp
          ${CMAKE_CURRENT_BINARY_DIR}/job_script.cpp
  USES value
  PRIVATE fanfold_hiredis OpenSSL::SSL ${CMAKE_DL_LIBS})

add_subdirectory(mpi/plugin)
