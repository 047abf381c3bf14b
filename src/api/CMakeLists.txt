fanfold_layer(api GROUPS 1 USES group map view)
