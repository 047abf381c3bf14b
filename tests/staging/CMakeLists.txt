fanfold_test(staging)
