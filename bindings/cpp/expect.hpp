// Checks that end the program with the line that failed.

#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

#include <ocelli.hpp>

#define REQUIRE(...) require((__VA_ARGS__), #__VA_ARGS__, __LINE__)
#define THROWS(code, word, ...)                                                                    \
    throws(ocelli::Code::code, word, __LINE__, [&] { static_cast<void>(__VA_ARGS__); })

inline bool has(const std::string &text, const std::string &word) {
    return text.find(word) != std::string::npos;
}

inline void require(bool holds, const char *what, int line) {
    if (holds) return;
    std::fprintf(stderr, "line %d: %s\n", line, what);
    std::_Exit(1);
}

template <class Call> void throws(ocelli::Code code, const char *word, int line, Call call) {
    try {
        call();
        require(false, "nothing was thrown", line);
    } catch (const ocelli::Error &error) {
        require(error.code() == code && has(error.what(), word), error.what(), line);
    }
}
