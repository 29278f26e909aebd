# Installs the engines of OCELLI_BUNDLE_ENGINES into ocelli_engines_dir, where the library looks.

if(WIN32)
    set(ocelli_engines_dir "${CMAKE_INSTALL_BINDIR}")
else()
    set(ocelli_engines_dir "${CMAKE_INSTALL_LIBDIR}/ocelli")
endif()
if(NOT OCELLI_BUNDLE_ENGINES)
    return()
endif()

if(NOT OCELLI_WHEELS_DIR AND (CMAKE_CROSSCOMPILING OR NOT OCELLI_CLI))
    message(FATAL_ERROR "This build cannot run `ocelli setup` for engines: set OCELLI_WHEELS_DIR")
endif()
if(OCELLI_CLI AND NOT ocelli_engines_dir MATCHES "(^|/)(bin|lib(64)?/ocelli)$")
    message(WARNING "The ocelli command will not look for engines in ${ocelli_engines_dir}")
endif()

foreach(engine IN LISTS OCELLI_BUNDLE_ENGINES)
    string(TOUPPER "OCELLI_${engine}" switch)
    if(NOT engine MATCHES "^(onnx|openvino)$")
        message(FATAL_ERROR "OCELLI_BUNDLE_ENGINES takes onnx and openvino, not ${engine}")
    elseif(NOT ${switch})
        message(FATAL_ERROR "OCELLI_BUNDLE_ENGINES has ${engine}, but ${switch} is off")
    endif()
    # Found while building, because installing may be done as another user.
    set(script "${PROJECT_BINARY_DIR}/install-${engine}.cmake")
    add_custom_target(
        ocelli_bundle_${engine}
        ALL
        COMMAND
            "${CMAKE_COMMAND}" -DENGINE=${engine} "-DWHEELS=${OCELLI_WHEELS_DIR}"
            "-DPROGRAM=${ocelli_program}" "-DLIBRARIES_TO=${ocelli_engines_dir}"
            "-DLICENCES_TO=${CMAKE_INSTALL_DATAROOTDIR}/doc/ocelli/licenses" "-DOUTPUT=${script}" -P
            "${CMAKE_CURRENT_LIST_DIR}/list_engine_files.cmake"
        VERBATIM
    )
    add_dependencies(ocelli_bundle_${engine} ocelli_cargo)
    install(SCRIPT "${script}")
endforeach()
