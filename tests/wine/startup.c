// Stands in for the static part of Microsoft's C runtime, as far as Rust needs it: the entry points
// and the directory of thread-local storage. Everything else is imported from the runtime's DLLs.

#pragma comment(lib, "vcruntime")
#pragma comment(lib, "ucrt")
#pragma comment(lib, "gcc")
#pragma comment(linker, "/alternatename:__chkstk=___chkstk_ms")
// A DLL has no `main`.
#pragma comment(linker, "/alternatename:main=abort")

typedef void (*function)(void);

void _initterm(const function *first, const function *last);
void exit(int status);
int main(int count, char **arguments);

// The linker sorts the parts of a section by what follows the `$`.
#define IN(name) __attribute__((section(name)))

IN(".CRT$XCA") static const function first_constructor = 0;
IN(".CRT$XCZ") static const function last_constructor = 0;
IN(".CRT$XLA") static const function before_thread_callbacks = 0;
IN(".CRT$XLZ") __attribute__((used)) static const function after_thread_callbacks = 0;
IN(".tls") char _tls_start = 0;
IN(".tls$ZZZ") char _tls_end = 0;

unsigned _tls_index;
const struct {
    const void *start, *end, *index, *callbacks;
    unsigned zeros, alignment;
} _tls_used = {&_tls_start, &_tls_end, &_tls_index, &before_thread_callbacks + 1, 0, 0};

int _fltused;
// A panic is a C++ exception, whose type points here. Nothing is called through it.
const void *const type_info_methods __asm__("??_7type_info@@6B@") = 0;

// Rust asks Windows for the arguments.
void mainCRTStartup(void) {
    _initterm(&first_constructor, &last_constructor);
    exit(main(0, 0));
}

int _DllMainCRTStartup(void *module, unsigned reason, void *reserved) {
    enum { PROCESS_ATTACH = 1 };
    if (reason == PROCESS_ATTACH) _initterm(&first_constructor, &last_constructor);
    return 1;
}
