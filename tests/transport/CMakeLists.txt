fanfold_test(transport)
