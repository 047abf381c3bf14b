fanfold_test(value value_test.cpp)
