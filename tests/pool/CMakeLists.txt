fanfold_test(pool)
