fanfold_test(engine)
