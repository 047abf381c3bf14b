fanfold_test(staging staging_test.cpp)
