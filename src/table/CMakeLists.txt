fanfold_layer(table
  SOURCES charset.cpp csv_layout.cpp csv_records.cpp csv_tasks.cpp decimal_comma.cpp item_splitter.cpp
          json_scanner.cpp json_tasks.cpp json_writer.cpp npy_writer.cpp number_table.cpp number_text.cpp
          scan.cpp sheet.cpp stray_rows.cpp task_file.cpp
  USES base value)
