fanfold_layer(group GROUPS 2 USES engine fold)
