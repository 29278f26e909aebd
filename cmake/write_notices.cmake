# Writes into the folder OUTPUT the licences of the Rust code that CARGO links for FEATURES and
# TRIPLE: each crate's own files, and those of the standard library.
cmake_minimum_required(VERSION 3.22...3.25)

function(ask variable)
    execute_process(
        COMMAND ${ARGN}
        OUTPUT_VARIABLE answer
        OUTPUT_STRIP_TRAILING_WHITESPACE
        ENCODING UTF-8
        COMMAND_ERROR_IS_FATAL ANY
    )
    set(${variable} "${answer}" PARENT_SCOPE)
endfunction()

if(NOT TRIPLE)
    ask(version "${CARGO}" -vV)
    string(REGEX MATCH "host: ([^\r\n]+)" _ "${version}")
    set(TRIPLE ${CMAKE_MATCH_1})
endif()
# Only the tree tells what is linked, and only the metadata where its files are.
set(linked --edges=normal,no-proc-macro --prefix=none "--format={p}|{l}|{r}|")
ask(tree "${CARGO}" tree --locked ${FEATURES} --target=${TRIPLE} ${linked})
ask(metadata "${CARGO}" metadata --locked ${FEATURES} --filter-platform=${TRIPLE} --format-version=1)
string(REGEX MATCHALL "[^ \r\n]+ v[^\r\n]*\\|" crates "${tree}")
list(FILTER crates EXCLUDE REGEX "^ocelli ")
list(REMOVE_DUPLICATES crates)
list(SORT crates)

set(notices "The Rust crates that are linked into ocelli, unchanged, with their licences.\n")
string(REPEAT = 80 rule)
foreach(crate IN LISTS crates)
    string(REGEX MATCH "^([^ ]+) v([^ |]+)[^|]*\\|([^|]*)\\|([^|]*)" _ "${crate}")
    set(name ${CMAKE_MATCH_1})
    set(version ${CMAKE_MATCH_2})
    set(licence "${CMAKE_MATCH_3}")
    string(APPEND notices "\n${rule}\n${name} ${version}\nLicence: ${licence}\n")
    string(APPEND notices "Source: ${CMAKE_MATCH_4}\n")

    # string(JSON) would parse the whole megabyte again for every field.
    string(FIND "${metadata}" "{\"name\":\"${name}\",\"version\":\"${version}\"," start)
    string(SUBSTRING "${metadata}" ${start} -1 rest)
    string(FIND "${rest}" "\"manifest_path\":" start)
    string(SUBSTRING "${rest}" ${start} 4096 rest)
    string(REGEX MATCH "^\"manifest_path\":\"[^\"]*\"" field "${rest}")
    string(JSON manifest GET "{${field}}" manifest_path)
    file(TO_CMAKE_PATH "${manifest}" manifest)
    cmake_path(GET manifest PARENT_PATH folder)

    file(GLOB_RECURSE files RELATIVE "${folder}" "${folder}/*")
    # Embedded fonts, character maps and colour profiles have their credits among the assets.
    set(words "LICEN[CS]E|[Ll]icen[cs]e|UNLICENSE|COPYING|COPYRIGHT|NOTICE")
    list(FILTER files INCLUDE REGEX "(^|/)([A-Z]+_)?(${words})[^/]*$|^assets/README")
    list(FILTER files EXCLUDE REGEX "\\.rs$|^tests/")
    foreach(file IN LISTS files)
        file(READ "${folder}/${file}" text)
        string(APPEND notices "\n--- ${file}\n\n${text}")
    endforeach()
    if(NOT files AND licence MATCHES "Apache-2.0")
        string(APPEND notices "\nIt has no licence file. ocelli's LICENSE is Apache-2.0's text.\n")
    elseif(NOT files AND name STREQUAL "alloc-stdlib")
        string(APPEND notices "\nIt is part of alloc-no-stdlib, whose licence is above.\n")
    elseif(NOT files AND licence STREQUAL "BSL-1.0")
        string(APPEND notices "\nIt has no licence file. Its terms need none in a binary.\n")
    elseif(NOT files)
        message(WARNING "The crate ${name} has no licence file for its terms, ${licence}")
    endif()
endforeach()
file(WRITE "${OUTPUT}/crates.txt" "${notices}")

cmake_path(GET CARGO PARENT_PATH tools)
find_program(rustc rustc HINTS "${tools}" REQUIRED)
ask(sysroot "${rustc}" --print=sysroot)
file(GLOB standard "${sysroot}/share/doc/rust*/COPYRIGHT-library.html")
if(standard)
    list(GET standard 0 standard)
    file(COPY_FILE "${standard}" "${OUTPUT}/standard-library.html")
else()
    message(WARNING "This Rust has no COPYRIGHT-library.html, so its notices are left out")
endif()
