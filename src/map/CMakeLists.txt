fanfold_layer(map
  SOURCES collector.cpp coordinator.cpp crew.cpp dispatcher.cpp inbox.cpp input_record.cpp item_block.cpp
          item_store.cpp job_queue.cpp keeper.cpp keeper_process.cpp ledger.cpp lineage.cpp outbox.cpp
          pool_spec.cpp protocol.cpp run.cpp runner.cpp seeds.cpp shared_arguments.cpp
          switchboard.cpp uplink.cpp working_directory.cpp
  USES engine fold journal
  PRIVATE ${CMAKE_DL_LIBS})
