# What `cmake --install` copies. No installed file names the prefix, so it can be moved.

include(CMakePackageConfigHelpers)

install(TARGETS ocelli ocelli_static EXPORT ocelli)
install(FILES "${ocelli_archive}" TYPE LIB RENAME ${ocelli_archive_name})
install(DIRECTORY include/ TYPE INCLUDE)
if(OCELLI_CLI)
    install(PROGRAMS "${ocelli_program}" TYPE BIN)
endif()

# For find_package.
set(package "${CMAKE_INSTALL_LIBDIR}/cmake/ocelli")
configure_package_config_file(
    cmake/ocelli-config.cmake.in
    package/ocelli-config.cmake
    INSTALL_DESTINATION "${package}"
    PATH_VARS ocelli_engines_dir
    NO_SET_AND_CHECK_MACRO
)
write_basic_package_version_file(package/ocelli-config-version.cmake COMPATIBILITY SameMajorVersion)
install(DIRECTORY "${PROJECT_BINARY_DIR}/package/" DESTINATION "${package}")
install(EXPORT ocelli NAMESPACE ocelli:: FILE ocelli-targets.cmake DESTINATION "${package}")

# For pkg-config.
file(RELATIVE_PATH pc_prefix "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
string(REGEX REPLACE "/$" "" pc_prefix "${pc_prefix}")
set(prefix "\${prefix}")
cmake_path(APPEND prefix "${CMAKE_INSTALL_LIBDIR}" OUTPUT_VARIABLE pc_libdir)
cmake_path(APPEND prefix "${CMAKE_INSTALL_INCLUDEDIR}" OUTPUT_VARIABLE pc_includedir)
cmake_path(APPEND prefix "${ocelli_engines_dir}" OUTPUT_VARIABLE pc_enginesdir)
list(TRANSFORM ocelli_system_libraries REPLACE "^([^-].*)" "-l\\1" OUTPUT_VARIABLE pc_system)
list(JOIN pc_system " " pc_system)
configure_file(cmake/ocelli.pc.in pkgconfig/ocelli.pc @ONLY)
configure_file(cmake/ocelli-static.pc.in pkgconfig/ocelli-static.pc @ONLY)
install(DIRECTORY "${PROJECT_BINARY_DIR}/pkgconfig" TYPE LIB)

# Licences. CMAKE_INSTALL_DOCDIR would be the enclosing project's.
set(documents "${CMAKE_INSTALL_DATAROOTDIR}/doc/ocelli")
set(notices "${PROJECT_BINARY_DIR}/licenses/rust")
add_custom_command(
    OUTPUT "${notices}/crates.txt"
    COMMAND
        "${CMAKE_COMMAND}" "-DCARGO=${OCELLI_CARGO}" "-DFEATURES=${ocelli_cargo_features}"
        "-DTRIPLE=${OCELLI_RUST_TARGET}" "-DOUTPUT=${notices}" -P cmake/write_notices.cmake
    DEPENDS Cargo.lock cmake/write_notices.cmake "${ocelli_cargo_stamp}"
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    COMMENT "Gathering the Rust crates' licences"
    VERBATIM
)
add_custom_target(ocelli_notices ALL DEPENDS "${notices}/crates.txt")
add_dependencies(ocelli_notices ocelli_cargo)
install(FILES LICENSE DESTINATION "${documents}")
install(DIRECTORY "${notices}" DESTINATION "${documents}/licenses")
