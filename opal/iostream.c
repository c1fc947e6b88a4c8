/* It rests on libstdc++'s binary interface, which has been stable since GCC 3.4. */
#include "opal/iostream.h"

#include "opal/flush.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <unistd.h>

/* The start of a std::basic_streambuf. */
struct buffer {
    void *methods, *input[3];
    char *start, *next;
};

/* A std::basic_ostream. Its first word is NULL until it is constructed. */
struct stream {
    const ptrdiff_t *methods;
};

enum { BASE_OFFSET = -3 }; /* where among the methods it says how far off its std::basic_ios lies */
enum { DEEPEST_WRITE = 16 };

/* These have no address in a C program. */
#define CXX(name) __asm__(name) __attribute__((weak))
extern struct stream cxx_cout CXX("_ZSt4cout"), cxx_clog CXX("_ZSt4clog"), cxx_wcout CXX("_ZSt5wcout");
void cxx_flush(struct stream *stream) CXX("_ZNSo5flushEv");
void cxx_flush_wide(struct stream *stream) CXX("_ZNSt13basic_ostreamIwSt11char_traitsIwEE5flushEv");
struct buffer *cxx_rdbuf(void *base) CXX("_ZNKSt9basic_iosIcSt11char_traitsIcEE5rdbufEv");
struct buffer *cxx_rdbuf_wide(void *base) CXX("_ZNKSt9basic_iosIwSt11char_traitsIwEE5rdbufEv");

static const struct standard {
    struct stream *stream;
    int fd;
    void (*flush)(struct stream *stream);
    struct buffer *(*rdbuf)(void *base);
} standards[] = {
    {&cxx_cout, STDOUT_FILENO, cxx_flush, cxx_rdbuf},
    {&cxx_wcout, STDOUT_FILENO, cxx_flush_wide, cxx_rdbuf_wide},
    {&cxx_clog, STDERR_FILENO, cxx_flush, cxx_rdbuf},
};

/* NULL if the stream does not exist. */
static const struct buffer *buffer_of(const struct standard *standard)
{
    struct stream *stream = standard->stream;
    if (!stream || !stream->methods || !standard->flush || !standard->rdbuf)
        return NULL;
    return standard->rdbuf((char *)stream + stream->methods[BASE_OFFSET]);
}

void opal_iostream_flush(void)
{
    for (const struct standard *each = standards; each < standards + OPAL_COUNT_OF(standards); each++) {
        const struct buffer *buffer = buffer_of(each);
        if (buffer && !opal_buffer_empties_itself(&buffer->start, &buffer->next, each->fd))
            each->flush(each->stream);
    }
}

static bool any_has_output(void)
{
    for (const struct standard *each = standards; each < standards + OPAL_COUNT_OF(standards); each++) {
        const struct buffer *buffer = buffer_of(each);
        if (buffer && buffer->next != buffer->start)
            return true;
    }
    return false;
}

bool opal_iostream_is_interrupted(void)
{
    void *frames[DEEPEST_WRITE];
    int count = any_has_output() ? backtrace(frames, DEEPEST_WRITE) : 0;
    for (int i = 0; i < count; i++) {
        Dl_info frame;
        const char *name = dladdr(frames[i], &frame) && frame.dli_sname ? frame.dli_sname : "";
        if (strstr(name, "basic_filebuf") && (strstr(name, "overflow") || strstr(name, "xsputn")))
            return true;
    }
    return false;
}
