fanfold_test(map)
