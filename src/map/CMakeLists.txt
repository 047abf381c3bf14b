fanfold_layer(map
  SOURCES bulletin.cpp collector.cpp coordinator.cpp devices.cpp dispatcher.cpp feeder.cpp file_watch.cpp inbox.cpp
          input_record.cpp item_block.cpp item_store.cpp job_queue.cpp keeper.cpp keeper_process.cpp keyed_feeder.cpp ledger.cpp lineage.cpp
          local_pool.cpp merge_desk.cpp outbox.cpp pool_spec.cpp process_crew.cpp protocol.cpp roll.cpp run.cpp runner.cpp sampler.cpp seeds.cpp
          shared_arguments.cpp spot_check.cpp switchboard.cpp uplink.cpp working_directory.cpp
          hosts/agent.cpp hosts/consignment.cpp hosts/frames.cpp hosts/host_dispatcher.cpp hosts/host_handouts.cpp
          hosts/host_board.cpp hosts/hub.cpp hosts/range_set.cpp hosts/ranks.cpp hosts/redis_gateway.cpp
          hosts/outfitter.cpp hosts/station.cpp hosts/steward.cpp hosts/storeroom.cpp
  USES engine fold journal staging
  PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(fanfold_map PRIVATE FANFOLD_VERSION="${PROJECT_VERSION}")
