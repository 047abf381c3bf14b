fanfold_test(view)
