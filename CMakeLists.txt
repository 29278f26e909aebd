# Builds ocelli with Cargo, and installs it as a system library. See docs/installing.md.
cmake_minimum_required(VERSION 3.22...3.25)

include(cmake/header.cmake)
project(
    ocelli
    VERSION ${ocelli_release}
    DESCRIPTION "Ask a vision-language model about pictures, on your own machine"
    LANGUAGES C
)

option(OCELLI_CLI "Build the ocelli command" ${PROJECT_IS_TOP_LEVEL})
include(CMakeDependentOption)
cmake_dependent_option(
    OCELLI_SERVER
    "Give the command its server"
    ON
    OCELLI_CLI
    OFF
)
option(OCELLI_HUB "Download models from the hub" ON)
option(OCELLI_ONNX "Run on ONNX Runtime" ON)
option(OCELLI_OPENVINO "Run on OpenVINO" ON)
option(OCELLI_AVIF "Read AVIF pictures" ON)
option(OCELLI_HEIC "Read HEIC pictures" ON)
option(OCELLI_JXL "Read JPEG XL pictures" ON)
option(OCELLI_PDF "Read PDF files" ON)
set(OCELLI_BUNDLE_ENGINES "" CACHE STRING "Engines to install beside the library: onnx;openvino")
set(OCELLI_WHEELS_DIR "" CACHE PATH "Holds the unpacked wheels to bundle, as onnx/ and openvino/")
set(OCELLI_CARGO_PROFILE release CACHE STRING "Cargo's profile: release or dev")
set(OCELLI_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Cargo's target folder")
set(OCELLI_RUST_TARGET "" CACHE STRING "Rust's target triple, if it is not the host's")

if(NOT OCELLI_ONNX AND NOT OCELLI_OPENVINO)
    message(FATAL_ERROR "ocelli needs an engine: turn on OCELLI_ONNX or OCELLI_OPENVINO")
endif()

if(PROJECT_IS_TOP_LEVEL)
    # One layout on every distribution, so that an archive can move between them.
    set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries go, under the prefix")
endif()
include(GNUInstallDirs)

include(cmake/cargo.cmake)
include(cmake/libraries.cmake)
include(cmake/engines.cmake)
include(cmake/install.cmake)
if(PROJECT_IS_TOP_LEVEL)
    include(cmake/archive.cmake)
endif()
