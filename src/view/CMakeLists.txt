fanfold_layer(view
  SOURCES figures.cpp progress_bar.cpp progress_line.cpp status_report.cpp
  USES journal)
