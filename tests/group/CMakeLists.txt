fanfold_test(group collectives_test.cpp losses_test.cpp messages_test.cpp named_test.cpp scale_test.cpp
             threads_test.cpp traffic_test.cpp)
# Nearly all of them go through the public interface.
target_link_libraries(group_test PRIVATE fanfold_api)
