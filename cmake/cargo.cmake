# The target ocelli_cargo, which leaves the files ocelli_rust_archive and ocelli_program.

find_program(OCELLI_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin" REQUIRED)
if(CMAKE_CROSSCOMPILING AND NOT OCELLI_RUST_TARGET)
    message(FATAL_ERROR "To cross-compile, set OCELLI_RUST_TARGET to Rust's name for the target")
endif()

set(features "")
set(ocelli_cargo_features "")
foreach(
    feature
    avif
    cli
    heic
    hub
    jxl
    onnx
    openvino
    pdf
    server
)
    string(TOUPPER "OCELLI_${feature}" switch)
    if(${switch})
        list(APPEND features ${feature})
    else()
        set(ocelli_cargo_features --no-default-features)
    endif()
endforeach()
# With all of them on, naming none lets Cargo reuse what a plain `cargo build` left.
if(ocelli_cargo_features)
    list(JOIN features , features)
    list(APPEND ocelli_cargo_features --features=${features})
endif()

set(arguments --locked --profile=${OCELLI_CARGO_PROFILE} ${ocelli_cargo_features})
# Make keeps its job server from commands like this one, and Cargo would warn of that.
set(environment --unset=MAKEFLAGS --unset=MFLAGS)
set(built "${OCELLI_CARGO_TARGET_DIR}")
if(OCELLI_RUST_TARGET)
    list(APPEND arguments --target=${OCELLI_RUST_TARGET})
    string(APPEND built /${OCELLI_RUST_TARGET})
endif()
if(CMAKE_CROSSCOMPILING AND NOT WIN32 AND NOT APPLE)
    string(MAKE_C_IDENTIFIER ${OCELLI_RUST_TARGET} triple)
    list(APPEND environment "CC_${triple}=${CMAKE_C_COMPILER}")
    string(TOUPPER ${triple} triple)
    list(APPEND environment "CARGO_TARGET_${triple}_LINKER=${CMAKE_C_COMPILER}")
endif()
if(APPLE AND CMAKE_OSX_DEPLOYMENT_TARGET)
    list(APPEND environment MACOSX_DEPLOYMENT_TARGET=${CMAKE_OSX_DEPLOYMENT_TARGET})
endif()

string(REGEX REPLACE "^dev$" debug folder ${OCELLI_CARGO_PROFILE})
string(APPEND built /${folder})
if(MSVC OR OCELLI_RUST_TARGET MATCHES "-msvc$")
    set(ocelli_rust_archive "${built}/ocelli.lib")
else()
    set(ocelli_rust_archive "${built}/libocelli.a")
endif()

list(APPEND arguments "--target-dir=${OCELLI_CARGO_TARGET_DIR}")
if(OCELLI_CLI)
    set(ocelli_program "${built}/ocelli${CMAKE_EXECUTABLE_SUFFIX}")
    set(arguments build ${arguments})
else()
    set(ocelli_program "")
    set(arguments
        rustc
        --lib
        --crate-type=staticlib
        ${arguments}
        --
        --print=native-static-libs
    )
endif()

# After a change of options, Cargo may put back an archive that is older than what we made of it.
set(ocelli_cargo_stamp "${PROJECT_BINARY_DIR}/cargo-arguments.txt")
file(CONFIGURE OUTPUT "${ocelli_cargo_stamp}" CONTENT "@arguments@" @ONLY)

add_custom_target(
    ocelli_cargo
    COMMAND "${CMAKE_COMMAND}" -E env ${environment} "${OCELLI_CARGO}" ${arguments}
    BYPRODUCTS "${ocelli_rust_archive}" ${ocelli_program}
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    USES_TERMINAL
    VERBATIM
)
