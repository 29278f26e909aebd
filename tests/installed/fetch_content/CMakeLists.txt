cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C)

include(FetchContent)
FetchContent_Declare(ocelli GIT_REPOSITORY "${OCELLI_URL}" GIT_TAG "${OCELLI_TAG}")
FetchContent_MakeAvailable(ocelli)

add_executable(sample ../../../examples/sample.c)
target_link_libraries(sample PRIVATE ocelli::ocelli)
add_executable(sample_static ../../../examples/sample.c)
target_link_libraries(sample_static PRIVATE ocelli::static)
