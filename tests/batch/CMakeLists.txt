fanfold_test(batch cluster_file_test.cpp record_test.cpp)
