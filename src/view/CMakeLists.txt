fanfold_layer(view GROUPS 1 USES fold journal table)
