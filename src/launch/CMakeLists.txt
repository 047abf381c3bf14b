fanfold_layer(launch GROUPS 3 USES engine table PRIVATE OpenSSL::SSL nlohmann_json::nlohmann_json)
