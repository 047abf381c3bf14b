fanfold_layer(launch
  SOURCES doctor.cpp ending.cpp launch.cpp line_merger.cpp local_processes.cpp output.cpp plan.cpp supervisor.cpp
  USES engine)
