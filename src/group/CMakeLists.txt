fanfold_layer(group GROUPS 2 USES transport fold)
