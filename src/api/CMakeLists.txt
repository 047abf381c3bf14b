fanfold_layer(api SOURCES functions.cpp pool.cpp rng.cpp run.cpp USES map view)
