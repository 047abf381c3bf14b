fanfold_layer(table GROUPS 2 USES base value)
