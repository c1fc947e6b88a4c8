/* Error classes, codes and their texts, predefined and added by the user. */
#include "ompi/object/code.h"

#include "ompi/base/phase.h"
#include "opal/rte.h"

#include <stdio.h>

/* The texts are arrays, so that the loader has nothing to relocate. */
struct predefined_class {
    int code;
    char name[32], text[52];
};

#define CLASS(code, text) \
    { \
        code, #code, text \
    }

static const struct predefined_class predefined[] = {
    CLASS(MPI_SUCCESS, "no error"),
    CLASS(MPI_ERR_BUFFER, "invalid buffer"),
    CLASS(MPI_ERR_COUNT, "invalid count"),
    CLASS(MPI_ERR_TYPE, "invalid datatype"),
    CLASS(MPI_ERR_TAG, "invalid tag"),
    CLASS(MPI_ERR_COMM, "invalid communicator"),
    CLASS(MPI_ERR_RANK, "invalid rank"),
    CLASS(MPI_ERR_REQUEST, "invalid request"),
    CLASS(MPI_ERR_ROOT, "invalid root"),
    CLASS(MPI_ERR_GROUP, "invalid group"),
    CLASS(MPI_ERR_OP, "invalid operation"),
    CLASS(MPI_ERR_TOPOLOGY, "invalid topology"),
    CLASS(MPI_ERR_DIMS, "invalid dimensions"),
    CLASS(MPI_ERR_ARG, "invalid argument"),
    CLASS(MPI_ERR_UNKNOWN, "unknown error"),
    CLASS(MPI_ERR_TRUNCATE, "message truncated"),
    CLASS(MPI_ERR_OTHER, "error of no other class"),
    CLASS(MPI_ERR_INTERN, "internal error"),
    CLASS(MPI_ERR_PENDING, "request still pending"),
    CLASS(MPI_ERR_IN_STATUS, "the error is in a status"),
    CLASS(MPI_ERR_ACCESS, "permission denied"),
    CLASS(MPI_ERR_AMODE, "invalid access mode"),
    CLASS(MPI_ERR_ASSERT, "invalid assertion"),
    CLASS(MPI_ERR_BAD_FILE, "invalid file name"),
    CLASS(MPI_ERR_BASE, "invalid base address"),
    CLASS(MPI_ERR_CONVERSION, "data conversion failed"),
    CLASS(MPI_ERR_DISP, "invalid displacement"),
    CLASS(MPI_ERR_DUP_DATAREP, "data representation already defined"),
    CLASS(MPI_ERR_FILE_EXISTS, "file exists"),
    CLASS(MPI_ERR_FILE_IN_USE, "file in use"),
    CLASS(MPI_ERR_FILE, "invalid file"),
    CLASS(MPI_ERR_INFO_KEY, "invalid info key"),
    CLASS(MPI_ERR_INFO_NOKEY, "no such info key"),
    CLASS(MPI_ERR_INFO_VALUE, "invalid info value"),
    CLASS(MPI_ERR_INFO, "invalid info object"),
    CLASS(MPI_ERR_IO, "input or output failed"),
    CLASS(MPI_ERR_KEYVAL, "invalid attribute key"),
    CLASS(MPI_ERR_LOCKTYPE, "invalid lock type"),
    CLASS(MPI_ERR_NAME, "no such service name"),
    CLASS(MPI_ERR_NO_MEM, "out of memory"),
    CLASS(MPI_ERR_NOT_SAME, "processes disagree on a collective call"),
    CLASS(MPI_ERR_NO_SPACE, "no space left"),
    CLASS(MPI_ERR_NO_SUCH_FILE, "no such file"),
    CLASS(MPI_ERR_PORT, "invalid port name"),
    CLASS(MPI_ERR_QUOTA, "quota exceeded"),
    CLASS(MPI_ERR_READ_ONLY, "read-only file or file system"),
    CLASS(MPI_ERR_RMA_ATTACH, "memory cannot be attached"),
    CLASS(MPI_ERR_RMA_CONFLICT, "conflicting accesses to a window"),
    CLASS(MPI_ERR_RMA_RANGE, "access outside a window"),
    CLASS(MPI_ERR_RMA_SHARED, "memory cannot be shared"),
    CLASS(MPI_ERR_RMA_SYNC, "wrong synchronisation of a window"),
    CLASS(MPI_ERR_SERVICE, "invalid service name"),
    CLASS(MPI_ERR_SIZE, "invalid size"),
    CLASS(MPI_ERR_SPAWN, "processes could not be started"),
    CLASS(MPI_ERR_UNSUPPORTED_DATAREP, "unsupported data representation"),
    CLASS(MPI_ERR_UNSUPPORTED_OPERATION, "unsupported operation"),
    CLASS(MPI_ERR_WIN, "invalid window"),
    CLASS(MPI_ERR_RMA_FLAVOR, "wrong flavour of window"),
    CLASS(MPI_ERR_PROC_ABORTED, "a peer has aborted"),
    CLASS(MPI_ERR_VALUE_TOO_LARGE, "value too large to store"),
    CLASS(MPI_ERR_SESSION, "invalid session"),
    CLASS(MPI_ERR_ERRHANDLER, "invalid error handler"),
    CLASS(MPI_ERR_ABI, "error in the use of the ABI"),
    CLASS(MPI_T_ERR_CANNOT_INIT, "tool interface cannot be initialised"),
    CLASS(MPI_T_ERR_NOT_ACCESSIBLE, "not accessible now"),
    CLASS(MPI_T_ERR_NOT_INITIALIZED, "tool interface not initialised"),
    CLASS(MPI_T_ERR_NOT_SUPPORTED, "not supported by the tool interface"),
    CLASS(MPI_T_ERR_MEMORY, "tool interface out of memory"),
    CLASS(MPI_T_ERR_INVALID, "invalid use of the tool interface"),
    CLASS(MPI_T_ERR_INVALID_INDEX, "invalid index"),
    CLASS(MPI_T_ERR_INVALID_ITEM, "invalid item"),
    CLASS(MPI_T_ERR_INVALID_SESSION, "invalid tool session"),
    CLASS(MPI_T_ERR_INVALID_HANDLE, "invalid tool handle"),
    CLASS(MPI_T_ERR_INVALID_NAME, "invalid name"),
    CLASS(MPI_T_ERR_OUT_OF_HANDLES, "out of tool handles"),
    CLASS(MPI_T_ERR_OUT_OF_SESSIONS, "out of tool sessions"),
    CLASS(MPI_T_ERR_CVAR_SET_NOT_NOW, "variable cannot be set now"),
    CLASS(MPI_T_ERR_CVAR_SET_NEVER, "variable can no longer be set"),
    CLASS(MPI_T_ERR_PVAR_NO_WRITE, "variable cannot be written or reset"),
    CLASS(MPI_T_ERR_PVAR_NO_STARTSTOP, "variable cannot be started or stopped"),
    CLASS(MPI_T_ERR_PVAR_NO_ATOMIC, "variable cannot be read and reset at once"),
    CLASS(MPI_ERR_LASTCODE, "last predefined error code"),
};

enum { FIRST_ADDED = MPI_ERR_LASTCODE + 1, MAX_ADDED = 1 << 20 };

/* A class or code of the user's. A class is its own `class`. */
struct added_code {
    int class;   /* MPI_SUCCESS once removed */
    int members; /* of a class: how many other codes it has */
    char *text;  /* or NULL */
};

/* Indexed by code less FIRST_ADDED. The last one is never a removed one. */
static struct added_code *added;
static int added_count;

int ompi_last_used_code = MPI_ERR_LASTCODE;

/* The latest failure that this thread raised. */
static _Thread_local struct {
    int code;
    char text[MPI_MAX_ERROR_STRING];
} latest;

static const struct predefined_class *find_predefined(int code)
{
    for (size_t i = 0; i < OPAL_COUNT_OF(predefined); i++)
        if (predefined[i].code == code)
            return &predefined[i];
    return NULL;
}

static struct added_code *find_added(int code)
{
    if (code < FIRST_ADDED || code - FIRST_ADDED >= added_count)
        return NULL;
    return added[code - FIRST_ADDED].class ? &added[code - FIRST_ADDED] : NULL;
}

static bool is_added_class(int code)
{
    const struct added_code *entry = find_added(code);
    return entry && entry->class == code;
}

bool ompi_code_exists(int code)
{
    return find_predefined(code) || find_added(code);
}

void ompi_code_remember(int code, const char *call)
{
    latest.code = call ? code : MPI_SUCCESS;
    if (!call)
        return;
    if (ompi_phase == OMPI_BEFORE_INIT)
        snprintf(latest.text, sizeof latest.text, "; %s: %s", call, opal_error_text());
    else
        snprintf(latest.text, sizeof latest.text, "; %s on rank %d: %s", call, opal_job.rank,
                 opal_error_text());
}

char *ompi_code_label(int code)
{
    const struct predefined_class *class = find_predefined(code);
    const struct added_code *entry = find_added(code);
    if (class)
        return opal_strdup(class->name);
    return entry && entry->text ? opal_format("error code %d: %s", code, entry->text)
                                : opal_format("error code %d", code);
}

static int check_code(int errorcode)
{
    if (!ompi_code_exists(errorcode))
        return OPAL_ERROR(MPI_ERR_ARG, "errorcode is %d, which is not an error code", errorcode);
    return MPI_SUCCESS;
}

int ompi_code_class(int errorcode, int *errorclass)
{
    OPAL_TRY(check_code(errorcode));
    OPAL_TRY(ompi_check_pointer("errorclass", errorclass));
    const struct added_code *entry = find_added(errorcode);
    *errorclass = entry ? entry->class : errorcode;
    return MPI_SUCCESS;
}

int ompi_code_string(int errorcode, char *string, int *resultlen)
{
    OPAL_TRY(check_code(errorcode));
    OPAL_TRY(ompi_check_pointer("string", string));
    OPAL_TRY(ompi_check_pointer("resultlen", resultlen));
    const struct predefined_class *class = find_predefined(errorcode);
    int length;
    if (class) {
        const char *details = errorcode && errorcode == latest.code ? latest.text : "";
        length = snprintf(string, MPI_MAX_ERROR_STRING, "%s: %s%s", class->name, class->text, details);
    } else {
        const char *text = find_added(errorcode)->text;
        length = snprintf(string, MPI_MAX_ERROR_STRING, "%s", text ? text : "");
    }
    *resultlen = OPAL_MIN(length, MPI_MAX_ERROR_STRING - 1);
    return MPI_SUCCESS;
}

/* ---- The user's classes and codes ---- */

static int append(int class, int *code)
{
    if (added_count == MAX_ADDED)
        return OPAL_ERROR(MPI_ERR_OTHER, "the limit of %d added error classes and codes is reached",
                          MAX_ADDED);
    added = opal_resize(added, (size_t)added_count + 1, sizeof *added);
    added[added_count] = (struct added_code){.class = class};
    *code = FIRST_ADDED + added_count++;
    return MPI_SUCCESS;
}

int ompi_code_add_class(int *errorclass)
{
    OPAL_TRY(ompi_check_pointer("errorclass", errorclass));
    OPAL_TRY(append(FIRST_ADDED + added_count, errorclass));
    ompi_last_used_code = *errorclass;
    return MPI_SUCCESS;
}

int ompi_code_add(int errorclass, int *errorcode)
{
    if (errorclass == MPI_SUCCESS || !(find_predefined(errorclass) || is_added_class(errorclass)))
        return OPAL_ERROR(MPI_ERR_ARG, "errorclass is %d, which is not an error class", errorclass);
    OPAL_TRY(ompi_check_pointer("errorcode", errorcode));
    OPAL_TRY(append(errorclass, errorcode));
    if (is_added_class(errorclass))
        find_added(errorclass)->members++;
    return MPI_SUCCESS;
}

static int get_added(const char *argument, int code, struct added_code **entry)
{
    *entry = find_added(code);
    if (!*entry)
        return OPAL_ERROR(MPI_ERR_ARG, "%s is %d, which the program has not added", argument, code);
    return MPI_SUCCESS;
}

int ompi_code_add_string(int errorcode, const char *string)
{
    struct added_code *entry;
    OPAL_TRY(get_added("errorcode", errorcode, &entry));
    OPAL_TRY(ompi_check_text("string", string, MPI_MAX_ERROR_STRING, MPI_ERR_ARG));
    free(entry->text);
    entry->text = opal_strdup(string);
    return MPI_SUCCESS;
}

int ompi_code_remove_string(int errorcode)
{
    struct added_code *entry;
    OPAL_TRY(get_added("errorcode", errorcode, &entry));
    if (!entry->text)
        return OPAL_ERROR(MPI_ERR_ARG, "errorcode is %d, which has no string", errorcode);
    free(entry->text);
    entry->text = NULL;
    return MPI_SUCCESS;
}

int ompi_code_remove(int code, bool as_class)
{
    const char *argument = as_class ? "errorclass" : "errorcode";
    struct added_code *entry;
    OPAL_TRY(get_added(argument, code, &entry));
    if (is_added_class(code) != as_class)
        return OPAL_ERROR(MPI_ERR_ARG, "%s is %d, which was added as a %s", argument, code,
                          as_class ? "code" : "class");
    if (entry->members || entry->text)
        return OPAL_ERROR(MPI_ERR_ARG, "%s is %d, whose %s must be removed first", argument, code,
                          entry->members ? "codes" : "string");
    if (!as_class && is_added_class(entry->class))
        find_added(entry->class)->members--;
    entry->class = MPI_SUCCESS;
    while (added_count > 0 && added[added_count - 1].class == MPI_SUCCESS)
        added_count--;
    while (ompi_last_used_code > MPI_ERR_LASTCODE && !is_added_class(ompi_last_used_code))
        ompi_last_used_code--;
    return MPI_SUCCESS;
}
