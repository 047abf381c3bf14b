fanfold_test(launch)
