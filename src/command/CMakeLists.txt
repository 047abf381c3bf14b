fanfold_layer(command
  SOURCES capture.cpp cluster_map.cpp code_finder.cpp column_splitter.cpp command_template.cpp command_workload.cpp console.cpp
          expansion.cpp grammar.cpp interpreters.cpp interrupt.cpp job_log.cpp key_table.cpp line_reader.cpp
          local_keeper.cpp map_command.cpp map_observer.cpp ordered_output.cpp
          placeholder.cpp programs.cpp result_files.cpp scanner.cpp scanner_here_documents.cpp
          scanner_holes.cpp shell.cpp spawn.cpp stream.cpp sweep_sheet.cpp task_record.cpp tasks.cpp value_sheet.cpp
          words.cpp worker_command.cpp
  USES batch map table view)
