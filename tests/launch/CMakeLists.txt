fanfold_test(launch host_file_test.cpp mpirun_test.cpp shepherd_channel_test.cpp)
