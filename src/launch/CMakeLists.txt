fanfold_layer(launch GROUPS 3 USES transport table PRIVATE OpenSSL::SSL nlohmann_json::nlohmann_json)
