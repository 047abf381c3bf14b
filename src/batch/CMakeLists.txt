fanfold_layer(batch
  SOURCES allocation.cpp batch_job.cpp clerk.cpp cluster_file.cpp foreman.cpp grid_engine.cpp ini.cpp job_folder.cpp
          job_script.cpp lsf.cpp overlay.cpp pbs.cpp record.cpp scheduler.cpp slurm.cpp submission.cpp way_in.cpp
  USES journal launch staging)
target_compile_definitions(fanfold_batch PRIVATE FANFOLD_VERSION="${PROJECT_VERSION}")
