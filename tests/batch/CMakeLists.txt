fanfold_test(batch)
