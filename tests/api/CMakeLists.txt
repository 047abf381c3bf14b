fanfold_test(api api_test.cpp)
