fanfold_layer(engine SOURCES shm/link.cpp shm/shm_engine.cpp USES base)
