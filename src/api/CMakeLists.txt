fanfold_layer(api SOURCES functions.cpp group.cpp pool.cpp rng.cpp run.cpp USES group map view)
