fanfold_layer(staging
  SOURCES archive.cpp attempt_folder.cpp host_cache.cpp sent_files.cpp task_folders.cpp workplace.cpp
  USES journal)
