fanfold_layer(staging GROUPS 1 USES journal)
