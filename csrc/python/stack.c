/* Walks over expressions recurse, so a thread with a small stack must refuse deep ones. */
#include "python/symbolic.h"

#include <pthread.h>

/* Half as much again as the hungriest walk was measured to take. */
enum { BYTES_PER_LEVEL = 1536, SPARE_BYTES = 32768 };

/* The lowest address of this thread's stack, or 0 if there is no telling. */
static uintptr_t find_stack_end(void) {
#if defined(__APPLE__)
    pthread_t thread = pthread_self();
    return (uintptr_t)pthread_get_stackaddr_np(thread) - pthread_get_stacksize_np(thread);
#elif defined(__linux__)
    pthread_attr_t attributes;
    void *end = NULL;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &end, &size);
        pthread_attr_destroy(&attributes);
    }
    return (uintptr_t)end;
#else
    return 0;
#endif
}

int sg_stack_check(sg_state *state, uint32_t depth) {
    uint64_t thread = PyThreadState_GetID(PyThreadState_Get());
    if (state->measured_thread != thread) {
        state->measured_thread = thread;
        state->stack_end = find_stack_end();
    }
    uintptr_t room = (uintptr_t)__builtin_frame_address(0) - state->stack_end;
    if (room >= SPARE_BYTES + (uintptr_t)depth * BYTES_PER_LEVEL) {
        return 0;
    }
    PyErr_Format(state->errors[SG_ERROR_UNSUPPORTED],
                 "this ShapeEnv has an expression %u deep, too deep for the %zu KiB of stack that "
                 "this thread has left. See threading.stack_size.",
                 depth, (size_t)(room >> 10));
    return -1;
}
