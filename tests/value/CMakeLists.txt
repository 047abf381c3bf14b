fanfold_test(value)
