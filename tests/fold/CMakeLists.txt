fanfold_test(fold)
