fanfold_layer(os GROUPS 1 USES base PRIVATE OpenSSL::SSL)
