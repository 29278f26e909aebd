# Reads ocelli_release, ocelli_abi and ocelli_functions from the header, their only source.

set(header "${CMAKE_CURRENT_SOURCE_DIR}/include/ocelli.h")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${header}")
file(READ "${header}" code)
string(REGEX REPLACE "//[^\n]*" "" code "${code}")

set(ocelli_release "")
foreach(part MAJOR MINOR PATCH)
    string(REGEX MATCH "#define OCELLI_VERSION_${part} ([0-9]+)" _ "${code}")
    list(APPEND ocelli_release ${CMAKE_MATCH_1})
endforeach()
list(JOIN ocelli_release . ocelli_release)

string(REGEX MATCH "#define OCELLI_ABI_VERSION ([0-9]+)" _ "${code}")
set(ocelli_abi ${CMAKE_MATCH_1})

string(REGEX MATCHALL "ocelli_[a-z0-9_]+\\(" ocelli_functions "${code}")
list(TRANSFORM ocelli_functions REPLACE "\\($" "")
