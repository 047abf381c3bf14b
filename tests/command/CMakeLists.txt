fanfold_test(command command_test.cpp)
