fanfold_layer(group
  SOURCES attempts.cpp board.cpp call.cpp collectives.cpp group.cpp message_route.cpp messenger.cpp named.cpp operands.cpp place.cpp
          roster.cpp shortcut_route.cpp tally.cpp tally_watch.cpp
  USES engine fold)
