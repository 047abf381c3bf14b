fanfold_layer(journal GROUPS 2 USES value PRIVATE SQLite::SQLite3 nlohmann_json::nlohmann_json)
