fanfold_test(fold fold_test.cpp)
