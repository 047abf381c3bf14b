fanfold_layer(api GROUPS 1 USES group run view)
