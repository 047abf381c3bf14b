fanfold_layer(run GROUPS 2 USES pool)
