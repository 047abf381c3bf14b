fanfold_layer(engine
  SOURCES choice.cpp shm/address.cpp shm/arena.cpp shm/cell.cpp shm/channel.cpp shm/directory.cpp shm/door.cpp
          shm/entrance.cpp shm/hall.cpp shm/lanes.cpp shm/link.cpp shm/mailbox.cpp shm/porter.cpp shm/rounds.cpp shm/shm_engine.cpp
          shm/shm_mesh.cpp shm/shm_shelf.cpp shm/shm_team.cpp
  USES value)
