cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

# No standard is set here: the imported target must bring C++20.
find_package(fanfold 0.1 REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE fanfold::fanfold)
