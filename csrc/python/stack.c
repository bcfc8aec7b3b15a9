/* Walks over expressions recurse, so a thread with a small stack must refuse deep ones. */
#include "python/symbolic.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <pthread.h>
#endif
#ifdef __linux__
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#endif

/* Above what was measured. Case splits and chains of replacements recurse with the number of
 * nodes rather than their depth, up to the solver's own caps. */
enum {
    BYTES_PER_LEVEL = 1536,
    BYTES_PER_NODE = 512,
    MOST_NODES = 320,
    SPARE_BYTES = 24576,
    ANY_STACK = 49152
};

#ifdef __linux__
/* 0 on any other stack. Asked about this one, glibc reads the whole map of the process's memory,
 * which takes milliseconds once torch is loaded. The program's path lies in its last pages. */
static uintptr_t find_first_stack_end(void) {
    uintptr_t top = getauxval(AT_EXECFN) + (2 * (uintptr_t)getpagesize());
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    struct rlimit limit;
    bool is_first = syscall(SYS_gettid) == getpid() && getrlimit(RLIMIT_STACK, &limit) == 0 &&
                    limit.rlim_cur < top && here < top && top - here < limit.rlim_cur;
    return is_first ? top - limit.rlim_cur : 0;
}
#endif

/* The lowest address of this thread's stack, or 0 if there is no telling. */
static uintptr_t find_stack_end(void) {
#if defined(__APPLE__)
    pthread_t thread = pthread_self();
    return (uintptr_t)pthread_get_stackaddr_np(thread) - pthread_get_stacksize_np(thread);
#elif defined(__linux__)
    uintptr_t first = find_first_stack_end();
    if (first != 0) {
        return first;
    }
    pthread_attr_t attributes;
    void *end = NULL;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &end, &size);
        pthread_attr_destroy(&attributes);
    }
    return (uintptr_t)end;
#elif defined(_WIN32)
    MEMORY_BASIC_INFORMATION region = {0};
    return VirtualQuery(&region, &region, sizeof region) ? (uintptr_t)region.AllocationBase : 0;
#else
    return 0;
#endif
}

int sg_stack_check(sg_state *state, const sg_arena *arena) {
    size_t needed = SPARE_BYTES + (size_t)arena->depth * BYTES_PER_LEVEL +
                    (size_t)Py_MIN(arena->nodes.count, MOST_NODES) * BYTES_PER_NODE;
    if (needed <= ANY_STACK) {
        return 0;
    }
    uint64_t thread = PyThreadState_GetID(PyThreadState_Get());
    if (state->measured_thread != thread) {
        state->measured_thread = thread;
        state->stack_end = find_stack_end();
    }
    uintptr_t room = (uintptr_t)__builtin_frame_address(0) - state->stack_end;
    if (room >= needed) {
        return 0;
    }
    PyErr_Format(state->errors[SG_ERROR_UNSUPPORTED],
                 "this ShapeEnv's expressions may need more than the %zu KiB of stack that this "
                 "thread has left. See threading.stack_size.",
                 (size_t)(room >> 10));
    return -1;
}
