fanfold_layer(command GROUPS 4 USES batch map table view)
