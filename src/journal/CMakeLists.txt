fanfold_layer(journal
  SOURCES database.cpp fenced_vfs.cpp folder.cpp format.cpp holder.cpp identity.cpp journal.cpp lease.cpp
          mismatch.cpp piece_table.cpp preview.cpp run_record.cpp snapshot.cpp task_tables.cpp value_files.cpp
  USES value
  PRIVATE SQLite::SQLite3 nlohmann_json::nlohmann_json)
