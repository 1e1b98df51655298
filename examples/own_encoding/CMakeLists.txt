cmake_minimum_required(VERSION 3.24)
project(own_encoding LANGUAGES CXX)

find_package(posweep 0.1 REQUIRED)
add_executable(posweep main.cpp)
target_link_libraries(posweep PRIVATE posweep::program)
