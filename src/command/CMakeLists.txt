fanfold_layer(command
  SOURCES capture.cpp command_template.cpp grammar.cpp placeholder.cpp scanner.cpp scanner_here_documents.cpp
          scanner_holes.cpp shell.cpp spawn.cpp words.cpp
  USES value)
