include(${CMAKE_CURRENT_LIST_DIR}/fanfoldTargets.cmake)
