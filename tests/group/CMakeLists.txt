fanfold_test(group)
# Nearly all of them go through the public interface.
target_link_libraries(group_test PRIVATE fanfold_api)
