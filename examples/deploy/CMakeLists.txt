# A project of its own, which uses an installed isomorph.
cmake_minimum_required(VERSION 3.25)
project(deploy C CXX)
find_package(isomorph 0.1 REQUIRED)

add_executable(run run.c)
target_link_libraries(run PRIVATE isomorph::runtime_static)

add_executable(compile compile.cpp)
target_compile_features(compile PRIVATE cxx_std_20)
target_link_libraries(compile PRIVATE isomorph::isomorph)
