/* Each rank has a stream for standard output and one for standard error. Whole lines go out as
 * they arrive. An unfinished line is kept back, but not for ever, since it may be a prompt. Once
 * shown, it holds the floor: other streams wait for its end, also not for ever. Bytes are never
 * changed, and none are added unless lines are tagged. After output_start, the state belongs to
 * the forwarding thread. */
#include "tools/mpirun/output.h"

#include "opal/error.h"
#include "tools/mpirun/job.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

enum {
    READ_SIZE = 64 << 10,
    STREAM_LIMIT = 1 << 20, /* of bytes kept back; beyond it the rank's writes block */
    STDIO_BLOCK = 4096,
    TICK_MS = 25,
};

#define PROMPT_DELAY (100 * OPAL_MILLISECOND) /* before an unfinished line is shown */
#define FLOOR_TIME OPAL_SECOND                /* for which it then holds other lines back */

/* Whose line is unfinished in a file. Standard output and error share one if they are the same file. */
struct floor {
    struct stream *holder;
    uint64_t since;
};

struct sink {
    int fd, error;
    struct floor *floor;
    char buffer[READ_SIZE];
    size_t used;
};

struct stream {
    _Atomic int fd; /* -1 after the end; the main thread reads it too */
    int rank;
    struct sink *sink;
    char *bytes;
    size_t used, capacity;
    uint64_t line_began;
    bool cut_by_stdio; /* the last read looked like a full buffer, which is no prompt */
};

static struct floor floors[2];
static struct sink sinks[2];
static struct stream *streams;
static int stream_count;
static bool tag_lines, only_rank;
static int stop_event;
static _Atomic bool ended;
/* Advanced by the time spent waiting in poll, so that a slow reader makes no line look old. */
static uint64_t clock_now;

void output_init(int ranks, bool tagged)
{
    streams = opal_alloc_zeroed(2 * (size_t)ranks, sizeof *streams);
    tag_lines = tagged;
    only_rank = ranks == 1;
    struct stat out, err;
    bool same = fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
                out.st_dev == err.st_dev && out.st_ino == err.st_ino;
    for (int i = 0; i < 2; i++) {
        sinks[i].fd = STDOUT_FILENO + i;
        sinks[i].floor = &floors[same ? 0 : i];
    }
}

/* A rank that writes to a terminal flushes each line, as it would without mpirun. */
static bool open_terminal(int ends[2])
{
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[0] < 0)
        return false;
    ends[1] = unlockpt(ends[0]) == 0 ? ioctl(ends[0], TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC) : -1;
    if (ends[1] < 0) {
        close(ends[0]);
        return false;
    }
    struct termios mode = {0};
    tcgetattr(ends[1], &mode);
    cfmakeraw(&mode);
    tcsetattr(ends[1], TCSANOW, &mode);
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
        ioctl(ends[1], TIOCSWINSZ, &size);
    return true;
}

int output_open(int rank, int destination, int *writer)
{
    int ends[2];
    bool terminal = destination == STDOUT_FILENO && isatty(destination) && open_terminal(ends);
    if (!terminal && pipe2(ends, O_CLOEXEC) != 0)
        return OPAL_ERROR(MPI_ERR_OTHER, "cannot make a pipe for rank %d: %s", rank, strerror(errno));
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    streams[stream_count++] =
        (struct stream){.fd = ends[0], .rank = rank, .sink = &sinks[destination - STDOUT_FILENO]};
    *writer = ends[1];
    return MPI_SUCCESS;
}

static void sink_flush(struct sink *sink)
{
    for (size_t done = 0; done < sink->used && !sink->error;) {
        ssize_t written = write(sink->fd, sink->buffer + done, sink->used - done);
        if (written >= 0)
            done += written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = sink->fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            sink->error = errno;
    }
    sink->used = 0;
}

static void sink_put(struct sink *sink, const char *bytes, size_t size)
{
    while (size) {
        size_t part = OPAL_MIN(size, sizeof sink->buffer - sink->used);
        memcpy(sink->buffer + sink->used, bytes, part);
        sink->used += part;
        bytes += part;
        size -= part;
        if (size)
            sink_flush(sink);
    }
}

static void put_tagged(struct stream *stream, size_t size)
{
    const struct stream *holder = stream->sink->floor->holder;
    if (holder && holder != stream)
        sink_put(stream->sink, "\n", 1);
    char tag[16];
    size_t tag_size = snprintf(tag, sizeof tag, "[%d] ", stream->rank);
    for (size_t start = 0, end; start < size; start = end) {
        const char *newline = memchr(stream->bytes + start, '\n', size - start);
        end = newline ? (size_t)(newline + 1 - stream->bytes) : size;
        if (start > 0 || holder != stream)
            sink_put(stream->sink, tag, tag_size);
        sink_put(stream->sink, stream->bytes + start, end - start);
    }
}

static void emit(struct stream *stream, size_t size)
{
    if (tag_lines)
        put_tagged(stream, size);
    else
        sink_put(stream->sink, stream->bytes, size);
    sink_flush(stream->sink);
    struct floor *floor = stream->sink->floor;
    if (stream->bytes[size - 1] == '\n')
        floor->holder = NULL;
    else if (floor->holder != stream)
        *floor = (struct floor){stream, clock_now};
    stream->used -= size;
    memmove(stream->bytes, stream->bytes + size, stream->used);
}

static bool must_wait(const struct stream *stream)
{
    const struct floor *floor = stream->sink->floor;
    return floor->holder && floor->holder != stream && (floor->holder->fd >= 0 || floor->holder->used) &&
           !only_rank && clock_now - floor->since < FLOOR_TIME;
}

static void emit_whole_lines(struct stream *stream)
{
    const char *newline = stream->used ? memrchr(stream->bytes, '\n', stream->used) : NULL;
    if (newline)
        emit(stream, newline + 1 - stream->bytes);
}

/* Returns whether the passing of time alone could let more out. */
static bool forward(struct stream *stream)
{
    if (!stream->used || must_wait(stream))
        return stream->used > 0;
    emit_whole_lines(stream);
    if (!stream->used)
        return false;
    bool prompt = !stream->cut_by_stdio && clock_now - stream->line_began >= PROMPT_DELAY;
    if (prompt || only_rank || stream->fd < 0 || stream->used >= STREAM_LIMIT ||
        stream->sink->floor->holder == stream)
        emit(stream, stream->used);
    return stream->used && !stream->cut_by_stdio;
}

static void stream_close(struct stream *stream)
{
    close(stream->fd);
    stream->fd = -1;
}

/* Returns whether there was anything to read. */
static bool receive(struct stream *stream)
{
    static char chunk[READ_SIZE];
    /* When nobody takes the output, the rank learns it as it would from a pipe of its own. */
    ssize_t size = stream->sink->error ? 0 : read(stream->fd, chunk, sizeof chunk);
    if (size <= 0) {
        if (size == 0 || (errno != EAGAIN && errno != EINTR))
            stream_close(stream);
        return false;
    }
    if (!stream->used || memchr(chunk, '\n', size))
        stream->line_began = clock_now;
    stream->cut_by_stdio = size % STDIO_BLOCK == 0;
    if (stream->used + size > stream->capacity) {
        stream->capacity = 2 * stream->used + size;
        stream->bytes = opal_resize(stream->bytes, stream->capacity, 1);
    }
    memcpy(stream->bytes + stream->used, chunk, size);
    stream->used += size;
    return true;
}

/* Takes what is in the channels now. A process that has escaped the job may write on for ever. */
static void drain(void)
{
    for (int i = 0; i < stream_count; i++) {
        struct stream *stream = &streams[i];
        size_t limit = stream->used + STREAM_LIMIT;
        while (stream->fd >= 0)
            if (!receive(stream) || stream->used >= limit)
                stream_close(stream);
    }
    for (size_t i = 0; i < OPAL_COUNT_OF(floors); i++)
        if (floors[i].holder)
            forward(floors[i].holder);
    /* Whole lines come first, so that no rank's last, unfinished one runs into them. */
    for (int i = 0; i < stream_count; i++)
        emit_whole_lines(&streams[i]);
    for (int i = 0; i < stream_count; i++)
        forward(&streams[i]);
}

static void *forward_all(void *unused)
{
    struct pollfd *polls = opal_alloc_zeroed(stream_count + 1, sizeof *polls);
    polls[stream_count] = (struct pollfd){.fd = stop_event, .events = POLLIN};
    while (!polls[stream_count].revents) {
        bool ticking = false, open = false;
        for (int i = 0; i < stream_count; i++) {
            ticking |= forward(&streams[i]);
            open |= streams[i].fd >= 0;
            polls[i] = (struct pollfd){streams[i].used < STREAM_LIMIT ? streams[i].fd : -1, POLLIN, 0};
        }
        if (!open)
            break;
        uint64_t before = opal_now();
        poll(polls, stream_count + 1, ticking ? TICK_MS : -1);
        clock_now += opal_now() - before;
        for (int i = 0; i < stream_count; i++)
            if (polls[i].revents)
                receive(&streams[i]);
    }
    drain();
    free(polls);
    ended = true;
    kill(getpid(), SERVER_SIGNAL);
    return unused;
}

int output_start(void)
{
    stop_event = eventfd(0, EFD_CLOEXEC);
    pthread_t thread = {0};
    int error = stop_event < 0 ? errno : pthread_create(&thread, NULL, forward_all, NULL);
    if (!error)
        pthread_detach(thread);
    return error ? OPAL_ERROR(MPI_ERR_OTHER, "cannot start to forward output: %s", strerror(error))
                 : MPI_SUCCESS;
}

void output_make_room(void)
{
    for (int i = 0; i < stream_count; i++)
        if (streams[i].sink->fd == STDOUT_FILENO)
            fcntl(streams[i].fd, F_SETPIPE_SZ, STREAM_LIMIT);
}

void output_stop(void)
{
    eventfd_write(stop_event, 1);
}

bool output_has_ended(void)
{
    return ended;
}

int output_result(void)
{
    for (size_t i = 0; i < OPAL_COUNT_OF(sinks); i++)
        if (sinks[i].error && sinks[i].error != EPIPE)
            return OPAL_ERROR(MPI_ERR_IO, "cannot write the ranks' output: %s", strerror(sinks[i].error));
    return MPI_SUCCESS;
}
