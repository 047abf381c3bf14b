fanfold_layer(launch
  SOURCES conduit.cpp conversation.cpp doctor.cpp ending.cpp host_file.cpp launch.cpp line_merger.cpp local_processes.cpp network.cpp
          offspring.cpp output.cpp plan.cpp supervisor.cpp tap.cpp variables.cpp
          remote/carrier.cpp remote/channel.cpp remote/convoy.cpp remote/flock.cpp remote/mpirun.cpp
          remote/remote_processes.cpp remote/shepherd.cpp
          dmlc/classic_protocol.cpp dmlc/client.cpp dmlc/json_protocol.cpp dmlc/submit.cpp dmlc/tracker.cpp
  USES engine table
  PRIVATE OpenSSL::SSL nlohmann_json::nlohmann_json)
