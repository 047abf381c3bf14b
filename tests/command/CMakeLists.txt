fanfold_test(command)
