/* Placeholders for closed standard streams, and spare descriptors. Both are O_PATH descriptors, on which a
 * read or a write fails as it does on a closed one. */
#include "opal/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

enum { STDIO_COUNT = 3, SPARE_COUNT = 2 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static unsigned fillers; /* uses of OPAL_ABOVE_STDIO that are under way */
static bool filled[STDIO_COUNT];
static bool keeps_spares;
static int spares[SPARE_COUNT], spare_count;

static int open_placeholder(void)
{
    return open("/", O_PATH | O_CLOEXEC);
}

static void close_placeholders(void)
{
    for (int fd = 0; fd < STDIO_COUNT; fd++) {
        /* Another thread may have put a stream of the program's there meanwhile, with dup2. */
        if (filled[fd] && fcntl(fd, F_GETFL) & O_PATH)
            close(fd);
        filled[fd] = false;
    }
}

/* The threads that were at work do not exist in a child. */
static void reset_in_child(void)
{
    pthread_mutex_init(&mutex, NULL);
    fillers = 0;
    close_placeholders();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, reset_in_child);
}

bool opal_fd_stdio_has_gap(void)
{
    struct pollfd streams[STDIO_COUNT] = {{.fd = 0}, {.fd = 1}, {.fd = 2}};
    poll(streams, STDIO_COUNT, 0);
    return (streams[0].revents | streams[1].revents | streams[2].revents) & POLLNVAL;
}

void opal_fd_fill_stdio(void)
{
    pthread_mutex_lock(&mutex);
    fillers++;
    for (int fd = 0; fd < STDIO_COUNT; fd++) {
        int placeholder = fcntl(fd, F_GETFD) < 0 ? open_placeholder() : -1;
        if (placeholder >= STDIO_COUNT)
            close(placeholder);
        else if (placeholder >= 0)
            filled[placeholder] = true;
    }
    pthread_mutex_unlock(&mutex);
}

int opal_fd_restore_stdio(int result)
{
    int error = errno;
    pthread_mutex_lock(&mutex);
    if (fillers > 0 && --fillers == 0)
        close_placeholders();
    pthread_mutex_unlock(&mutex);
    errno = error;
    return result;
}

bool opal_fd_borrow_spares(void)
{
    pthread_mutex_lock(&mutex);
    bool any = spare_count > 0;
    while (spare_count > 0)
        close(spares[--spare_count]);
    pthread_mutex_unlock(&mutex);
    return any;
}

void opal_fd_return_spares(void)
{
    opal_fd_fill_stdio();
    pthread_mutex_lock(&mutex);
    while (keeps_spares && spare_count < SPARE_COUNT && (spares[spare_count] = open_placeholder()) >= 0)
        spare_count++;
    pthread_mutex_unlock(&mutex);
    opal_fd_restore_stdio(0);
}

void opal_fd_keep_spares(bool keep)
{
    pthread_mutex_lock(&mutex);
    keeps_spares = keep;
    pthread_mutex_unlock(&mutex);
    if (keep)
        opal_fd_return_spares();
    else
        opal_fd_borrow_spares();
}
