fanfold_test(view view_test.cpp)
