fanfold_test(table streams_test.cpp task_file_test.cpp)
