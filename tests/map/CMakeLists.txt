fanfold_test(map map_test.cpp)
