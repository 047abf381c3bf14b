fanfold_test(engine cell_test.cpp channel_test.cpp depot_test.cpp engine_test.cpp sealer_test.cpp)
