fanfold_layer(engine SOURCES choice.cpp shm/address.cpp shm/link.cpp shm/shm_engine.cpp USES base)
