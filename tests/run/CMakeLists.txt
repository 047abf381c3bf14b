fanfold_test(run)
