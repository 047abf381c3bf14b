fanfold_test(table)
