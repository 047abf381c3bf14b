fanfold_layer(view
  SOURCES axis.cpp figures.cpp plain_value.cpp plot.cpp plotted_numbers.cpp progress_bar.cpp progress_line.cpp
          status_report.cpp svg_drawing.cpp text_drawing.cpp
  USES fold journal)
