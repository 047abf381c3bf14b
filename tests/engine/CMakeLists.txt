fanfold_test(engine engine_test.cpp)
