/* The tool interface, MPI_T. It presents opal's parameters, counters and events.
 *
 * Its calls are legal at any time and from any thread, whatever MPI's level of thread support. So it has
 * a lock of its own, and its calls never take the library's. Their errors invoke no handler. */
#pragma once

#include "ompi/api.h"

void tool_lock(void);
void tool_unlock(void);
/* Takes the lock, and says whether MPI_T is initialised. */
bool tool_enter(void);

static inline int tool_leave(int error)
{
    tool_unlock();
    return error;
}

#define TOOL_CALL(body) tool_leave(tool_enter() ? (body) : MPI_T_ERR_NOT_INITIALIZED)

/* Sets an output that the user may leave out. */
#define TOOL_GIVE(pointer, value) ((pointer) ? (void)(*(pointer) = (value)) : (void)0)
/* The same for one that is needed. Evaluates to the call's error. */
#define TOOL_RETURN(pointer, value) ((pointer) ? (*(pointer) = (value), MPI_SUCCESS) : MPI_T_ERR_INVALID)
/* Returns a string by the convention of MPI_T. */
void tool_give_text(const char *text, char *buffer, int *length);

/* ---- Handles ---- */

enum tool_kind {
    TOOL_FREED,
    TOOL_CVAR_HANDLE = 0x7e4b0001,
    TOOL_PVAR_HANDLE,
    TOOL_PVAR_SESSION,
    TOOL_REGISTRATION,
    TOOL_INSTANCE,
};

/* The first member of each object. They come from an opal_pool, so a freed one can be read. */
struct tool_object {
    enum tool_kind kind;
    uint32_t generation;
};

/* Counts the times that MPI_T was finalised, which ends all handles. */
OPAL_INTERNAL extern uint32_t tool_generation;

/* NULL unless the handle is a live object of that kind. */
static inline void *tool_find(void *handle, enum tool_kind kind)
{
    const struct tool_object *object = handle;
    return !ompi_is_predefined(handle) && object->kind == kind && object->generation == tool_generation
               ? handle
               : NULL;
}

/* ---- The catalog. An entry keeps its index and its address for the life of the process. ---- */

enum tool_sort { TOOL_CVARS, TOOL_PVARS, TOOL_EVENTS, TOOL_CATEGORIES, TOOL_SORTS };

struct tool_entry {
    const char *name, *help;
    const void *subject;      /* an opal_param, opal_counter or opal_event */
    const char *const *items; /* of its enumeration, ended by NULL; or NULL */
    int category;             /* -1 for a category at the top */
};

/* NULL if there is no such index. */
const struct tool_entry *tool_entry_at(enum tool_sort sort, int index);
/* The bodies of the _get_num and _get_index calls. */
int tool_get_num(enum tool_sort sort, int *count);
int tool_get_index(enum tool_sort sort, const char *name, int *index);

static inline MPI_T_enum tool_enum_of(const struct tool_entry *entry)
{
    return entry->items ? (MPI_T_enum)entry : MPI_T_ENUM_NULL;
}

/* Delivers what has been recorded, and ends all registrations. It drops the lock meanwhile. */
void tool_events_finalize(void);
