/* Starting and ending MPI_T, and its lists of variables, events, categories and enumerations. */
#include "ompi/base/phase.h"
#include "ompi/tool/tool.h"
#include "opal/counter.h"
#include "opal/event.h"
#include "opal/param.h"

#include <pthread.h>
#include <stdio.h>

uint32_t tool_generation;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int initializations;

static struct list {
    struct tool_entry **at;
    int count;
} lists[TOOL_SORTS];

void tool_lock(void)
{
    pthread_mutex_lock(&lock);
}

void tool_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

bool tool_enter(void)
{
    tool_lock();
    return initializations > 0;
}

void tool_give_text(const char *text, char *buffer, int *length)
{
    if (length && buffer && *length > 0)
        snprintf(buffer, *length, "%s", text);
    TOOL_GIVE(length, (int)strlen(text) + 1);
}

/* ---- Keeping the lists ---- */

static int index_of(enum tool_sort sort, const char *name)
{
    int index = lists[sort].count - 1;
    while (index >= 0 && strcmp(lists[sort].at[index]->name, name) != 0)
        index--;
    return index;
}

static int append(enum tool_sort sort, struct tool_entry entry)
{
    struct list *list = &lists[sort];
    list->at = opal_resize(list->at, list->count + 1, sizeof(struct tool_entry *));
    list->at[list->count] = memcpy(opal_alloc(sizeof entry), &entry, sizeof entry);
    return list->count++;
}

static int category_named(const char *prefix, size_t length, int parent)
{
    char *name = opal_format("%.*s", (int)length, prefix);
    int index = index_of(TOOL_CATEGORIES, name);
    if (index >= 0) {
        free(name);
        return index;
    }
    return append(TOOL_CATEGORIES, (struct tool_entry){name, opal_format("Names that start with %s", name),
                                                       .category = parent});
}

/* A name's first word is its category, and each transport has one within that. */
static int category_of(const char *name)
{
    size_t first = strcspn(name, "_");
    int category = category_named(name, first, -1);
    bool of_transport = strncmp(name, "btl_", 4) == 0 || strncmp(name, "mtl_", 4) == 0;
    return of_transport ? category_named(name, first + 1 + strcspn(name + first + 1, "_"), category)
                        : category;
}

static void note(enum tool_sort sort, const char *name, const char *help, const void *subject,
                 const char *const *items)
{
    if (index_of(sort, name) < 0)
        append(sort, (struct tool_entry){name, help, subject, items, category_of(name)});
}

/* Starting MPI adds parameters and counters, those of the plug-ins among them. */
static void refresh(void)
{
    static const char *const booleans[] = {"false", "true", NULL};
    for (const struct opal_param *param = opal_params(); param; param = param->next)
        note(TOOL_CVARS, param->name, param->help, param,
             param->type == OPAL_TYPE_BOOL ? booleans : param->choices);
    for (const struct opal_counter *counter = opal_counters(); counter; counter = counter->next)
        note(TOOL_PVARS, counter->name, counter->help, counter, NULL);
    for (const struct opal_event *event = opal_events; event; event = event->next)
        note(TOOL_EVENTS, event->name, event->help, event, event->element_names);
}

const struct tool_entry *tool_entry_at(enum tool_sort sort, int index)
{
    return index >= 0 && index < lists[sort].count ? lists[sort].at[index] : NULL;
}

int tool_get_num(enum tool_sort sort, int *count)
{
    refresh();
    return TOOL_RETURN(count, lists[sort].count);
}

int tool_get_index(enum tool_sort sort, const char *name, int *index)
{
    if (!name)
        return MPI_T_ERR_INVALID;
    refresh();
    int found = index_of(sort, name);
    return found < 0 ? MPI_T_ERR_INVALID_NAME : TOOL_RETURN(index, found);
}

/* ---- Starting and ending ---- */

static int init_thread(int required, int *provided)
{
    if (!provided || (required != MPI_THREAD_SINGLE && required != MPI_THREAD_FUNNELED &&
                      required != MPI_THREAD_SERIALIZED && required != MPI_THREAD_MULTIPLE))
        return MPI_T_ERR_INVALID;
    if (atomic_load(&ompi_phase) == OMPI_BEFORE_INIT && opal_params_read() != MPI_SUCCESS) {
        opal_warn("MPI_T_init_thread: %s", opal_error_text());
        return MPI_T_ERR_CANNOT_INIT;
    }
    refresh();
    initializations++;
    *provided = required;
    return MPI_SUCCESS;
}

OMPI_API(T_init_thread, int required, int *provided)
{
    tool_lock();
    return tool_leave(init_thread(required, provided));
}

static int finalize(void)
{
    if (initializations == 1)
        tool_events_finalize(); /* its callbacks still need MPI_T */
    if (--initializations == 0)
        tool_generation++;
    return MPI_SUCCESS;
}

OMPI_API(T_finalize, void)
{
    return TOOL_CALL(finalize());
}

/* ---- Enumerations. An item's value is its index. ---- */

/* -1 if the handle is not an enumeration. */
static int count_items(MPI_T_enum handle)
{
    for (const struct list *list = lists; list < lists + TOOL_SORTS; list++)
        for (int i = 0; handle != MPI_T_ENUM_NULL && i < list->count; i++)
            if (tool_enum_of(list->at[i]) == handle) {
                int count = 0;
                while (list->at[i]->items[count])
                    count++;
                return count;
            }
    return -1;
}

static int enum_get_info(MPI_T_enum handle, int *num, char *name, int *name_len)
{
    int count = count_items(handle);
    if (count < 0)
        return MPI_T_ERR_INVALID_HANDLE;
    TOOL_GIVE(num, count);
    tool_give_text(((const struct tool_entry *)handle)->name, name, name_len);
    return MPI_SUCCESS;
}

static int enum_get_item(MPI_T_enum handle, int index, int *value, char *name, int *name_len)
{
    int count = count_items(handle);
    if (index < 0 || index >= count)
        return count < 0 ? MPI_T_ERR_INVALID_HANDLE : MPI_T_ERR_INVALID_INDEX;
    TOOL_GIVE(value, index);
    tool_give_text(((const struct tool_entry *)handle)->items[index], name, name_len);
    return MPI_SUCCESS;
}

OMPI_API(T_enum_get_info, MPI_T_enum enumtype, int *num, char *name, int *name_len)
{
    return TOOL_CALL(enum_get_info(enumtype, num, name, name_len));
}

OMPI_API(T_enum_get_item, MPI_T_enum enumtype, int indx, int *value, char *name, int *name_len)
{
    return TOOL_CALL(enum_get_item(enumtype, indx, value, name, name_len));
}

/* ---- Categories ---- */

/* Gives the first `room` members of one sort, and the number of all. */
static int get_members(int category, enum tool_sort sort, int room, int *indices, int *count)
{
    if (!tool_entry_at(TOOL_CATEGORIES, category))
        return MPI_T_ERR_INVALID_INDEX;
    if (room < 0 || (room > 0 && !indices))
        return MPI_T_ERR_INVALID;
    int found = 0;
    for (int i = 0; i < lists[sort].count; i++)
        if (lists[sort].at[i]->category == category && found++ < room)
            indices[found - 1] = i;
    TOOL_GIVE(count, found);
    return MPI_SUCCESS;
}

static int category_get_info(int index, char *name, int *name_len, char *desc, int *desc_len, int *num_cvars,
                             int *num_pvars, int *num_categories)
{
    OPAL_TRY(get_members(index, TOOL_CVARS, 0, NULL, num_cvars));
    get_members(index, TOOL_PVARS, 0, NULL, num_pvars);
    get_members(index, TOOL_CATEGORIES, 0, NULL, num_categories);
    tool_give_text(lists[TOOL_CATEGORIES].at[index]->name, name, name_len);
    tool_give_text(lists[TOOL_CATEGORIES].at[index]->help, desc, desc_len);
    return MPI_SUCCESS;
}

/* The lists only grow, so their length tells of every change. */
static int category_changed(int *update_number)
{
    refresh();
    return TOOL_RETURN(update_number,
                       lists[TOOL_CVARS].count + lists[TOOL_PVARS].count + lists[TOOL_EVENTS].count);
}

OMPI_API(T_category_get_num, int *num_cat)
{
    return TOOL_CALL(tool_get_num(TOOL_CATEGORIES, num_cat));
}

OMPI_API(T_category_get_index, const char *name, int *cat_index)
{
    return TOOL_CALL(tool_get_index(TOOL_CATEGORIES, name, cat_index));
}

OMPI_API(T_category_get_info, int cat_index, char *name, int *name_len, char *desc, int *desc_len,
         int *num_cvars, int *num_pvars, int *num_categories)
{
    return TOOL_CALL(
        category_get_info(cat_index, name, name_len, desc, desc_len, num_cvars, num_pvars, num_categories));
}

OMPI_API(T_category_get_num_events, int cat_index, int *num_events)
{
    return TOOL_CALL(num_events ? get_members(cat_index, TOOL_EVENTS, 0, NULL, num_events)
                                : MPI_T_ERR_INVALID);
}

OMPI_API(T_category_get_cvars, int cat_index, int len, int indices[])
{
    return TOOL_CALL(get_members(cat_index, TOOL_CVARS, len, indices, NULL));
}

OMPI_API(T_category_get_pvars, int cat_index, int len, int indices[])
{
    return TOOL_CALL(get_members(cat_index, TOOL_PVARS, len, indices, NULL));
}

OMPI_API(T_category_get_events, int cat_index, int len, int indices[])
{
    return TOOL_CALL(get_members(cat_index, TOOL_EVENTS, len, indices, NULL));
}

OMPI_API(T_category_get_categories, int cat_index, int len, int indices[])
{
    return TOOL_CALL(get_members(cat_index, TOOL_CATEGORIES, len, indices, NULL));
}

OMPI_API(T_category_changed, int *update_number)
{
    return TOOL_CALL(category_changed(update_number));
}
