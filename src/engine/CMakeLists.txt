fanfold_layer(engine SOURCES shm/address.cpp shm/link.cpp shm/shm_engine.cpp USES base)
