fanfold_layer(base
  SOURCES bytes.cpp copy.cpp fd.cpp files.cpp hash.cpp packet.cpp process.cpp program.cpp settings.cpp shared_memory.cpp
          socket.cpp suspension.cpp text.cpp
  PRIVATE fanfold_xxhash)
target_link_libraries(fanfold_base PUBLIC fanfold_fmt_headers Threads::Threads)
