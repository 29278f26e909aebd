# ocelli::ocelli and ocelli::static, both made from Rust's archive. Cargo's own shared library has
# no SONAME, and its archive defines every name of every crate.

# rustc's native-static-libs.
if(WIN32)
    set(ocelli_system_libraries
        advapi32
        bcrypt
        dbghelp
        kernel32
        ntdll
        userenv
        ws2_32
    )
    if(MSVC)
        list(APPEND ocelli_system_libraries legacy_stdio_definitions)
    endif()
elseif(APPLE)
    set(ocelli_system_libraries "-framework CoreFoundation" "-framework Security" iconv)
else()
    set(ocelli_system_libraries
        gcc_s
        util
        rt
        pthread
        m
        dl
        c
    )
endif()

function(
    ocelli_write_exports
    name
    start
    before_each
    after_each
    end
)
    list(JOIN ocelli_functions "${after_each}\n${before_each}" lines)
    set(text "${start}${before_each}${lines}${after_each}\n${end}")
    file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/${name}" CONTENT "@text@" @ONLY)
    set(exports "${PROJECT_BINARY_DIR}/${name}" PARENT_SCOPE)
endfunction()

list(TRANSFORM ocelli_functions PREPEND --undefined= OUTPUT_VARIABLE roots)
set(linker_help "")
if(CMAKE_EXECUTABLE_FORMAT STREQUAL ELF AND CMAKE_OBJCOPY)
    execute_process(COMMAND "${CMAKE_LINKER}" --help OUTPUT_VARIABLE linker_help ERROR_QUIET)
endif()

# One object in which only our names are global can be linked beside other Rust archives. Its
# section groups are dissolved, or the final link would drop ours in favour of their namesakes.
if(linker_help MATCHES "--force-group-allocation")
    set(ocelli_archive "${PROJECT_BINARY_DIR}/libocelli.a")
    ocelli_write_exports(globals.txt "" "" "" "")
    # ld leaves what dropped code referred to as undefined names, even those that were weak. They
    # go with the other unused names, but Rust's own stay for backtraces and profilers.
    set(unused * !ocelli_* !_R* !_ZN*)
    list(TRANSFORM unused PREPEND --strip-unneeded-symbol=)
    set(script "${CMAKE_CURRENT_LIST_DIR}/one_object.ld")
    add_custom_command(
        OUTPUT "${ocelli_archive}"
        COMMAND
            "${CMAKE_LINKER}" -r -T "${script}" --gc-sections --force-group-allocation --strip-debug
            ${roots} "${ocelli_rust_archive}" -o ocelli.o
        COMMAND "${CMAKE_OBJCOPY}" "--keep-global-symbols=${exports}" --wildcard ${unused} ocelli.o
        COMMAND "${CMAKE_AR}" rcs "${ocelli_archive}" ocelli.o
        COMMAND "${CMAKE_COMMAND}" -E rm ocelli.o
        DEPENDS "${ocelli_rust_archive}" "${ocelli_cargo_stamp}" "${exports}" "${script}"
        COMMENT "Hiding all but ocelli's own names in libocelli.a"
        VERBATIM
    )
else()
    set(ocelli_archive "${ocelli_rust_archive}")
endif()
add_custom_target(ocelli_archive DEPENDS "${ocelli_archive}")
add_dependencies(ocelli_archive ocelli_cargo)

add_library(ocelli SHARED cmake/stay_loaded.c)
target_link_libraries(ocelli PRIVATE "${ocelli_archive}" ${ocelli_system_libraries})
if(WIN32)
    ocelli_write_exports(ocelli.def "EXPORTS\n" "    " "" "")
    target_sources(ocelli PRIVATE "${exports}")
    # Rust links the release C runtime in every profile.
    set_target_properties(ocelli PROPERTIES PREFIX "" MSVC_RUNTIME_LIBRARY MultiThreadedDLL)
    if(MSVC)
        target_link_options(ocelli PRIVATE /OPT:REF /INCREMENTAL:NO)
    else()
        target_link_options(ocelli PRIVATE LINKER:--gc-sections)
    endif()
elseif(APPLE)
    ocelli_write_exports(exports.txt "" _ "" "")
    target_link_options(ocelli PRIVATE "LINKER:-exported_symbols_list,${exports}")
    target_link_options(ocelli PRIVATE LINKER:-dead_strip)
    set_target_properties(ocelli PROPERTIES INSTALL_NAME_DIR @rpath)
else()
    ocelli_write_exports(exports.map "{\nglobal:\n" "    " ";" "local: *;\n};\n")
    list(JOIN roots , roots)
    target_link_options(
        ocelli
        PRIVATE "LINKER:${roots}" "LINKER:--version-script=${exports}" LINKER:--gc-sections
    )
    # The engines' threads outlive dlclose, and call back into this library.
    target_link_options(ocelli PRIVATE LINKER:-z,nodelete)
    target_link_options(ocelli PRIVATE LINKER:-z,defs,-z,relro,-z,now,-z,noexecstack)
endif()
set_target_properties(
    ocelli
    PROPERTIES SOVERSION ${ocelli_abi} LINK_DEPENDS "${exports};${ocelli_cargo_stamp}"
)

# On Windows, the plain name is the import library's.
if(ocelli_archive MATCHES "\\.lib$")
    set(ocelli_archive_name ocelli_static.lib)
else()
    set(ocelli_archive_name libocelli.a)
endif()
add_library(ocelli_static INTERFACE)
set_target_properties(ocelli_static PROPERTIES EXPORT_NAME static)
target_compile_definitions(ocelli_static INTERFACE OCELLI_STATIC)
set(installed "$<INSTALL_PREFIX>")
cmake_path(APPEND installed "${CMAKE_INSTALL_LIBDIR}" ${ocelli_archive_name})
target_link_libraries(
    ocelli_static
    INTERFACE
        "$<BUILD_INTERFACE:${ocelli_archive}>"
        "$<INSTALL_INTERFACE:${installed}>"
        ${ocelli_system_libraries}
)

foreach(library ocelli ocelli_static)
    add_dependencies(${library} ocelli_archive)
    target_include_directories(
        ${library}
        INTERFACE
            "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
            "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>"
    )
endforeach()
add_library(ocelli::ocelli ALIAS ocelli)
add_library(ocelli::static ALIAS ocelli_static)
