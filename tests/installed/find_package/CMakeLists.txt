cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C CXX)

find_package(ocelli 0.1 REQUIRED)
add_executable(answer answer.cpp)
target_link_libraries(answer PRIVATE ocelli::ocelli)

target_compile_features(answer PRIVATE cxx_std_17)

add_executable(sample ../../../examples/sample.c)
target_link_libraries(sample PRIVATE ocelli::static)

if(NOT IS_DIRECTORY "${ocelli_ENGINES_DIR}")
    message(FATAL_ERROR "The engines are not in ${ocelli_ENGINES_DIR}")
endif()
find_package(ocelli 99 QUIET)
if(ocelli_FOUND)
    message(FATAL_ERROR "A request for another major version was accepted")
endif()
