fanfold_test(value combine_test.cpp value_test.cpp)
