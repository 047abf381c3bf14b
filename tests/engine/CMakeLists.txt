fanfold_test(engine agreement_test.cpp cell_test.cpp channel_test.cpp depot_test.cpp engine_test.cpp)
