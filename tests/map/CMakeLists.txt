fanfold_test(map hosts_test.cpp map_test.cpp spot_check_test.cpp)
