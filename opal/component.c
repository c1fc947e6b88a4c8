/* The table of components, and the lists that select among them. */
#include "opal/component.h"

#include "opal/error.h"
#include "opal/plugin.h"

#include <stdio.h>

struct opal_loading opal_loading;
static struct opal_component *components;

static const char separators[] = ", \t";

void opal_component_declare(struct opal_component *component)
{
    if (!opal_declarations_accepted())
        return;
    struct opal_component **place = &components;
    while (*place && (*place)->priority >= component->priority)
        place = &(*place)->next;
    component->next = *place;
    *place = component;
}

struct opal_component *opal_components(void)
{
    return components;
}

/* Moves `*word` to the start of the next name and returns its length, or 0 at the end. */
static size_t next_word(const char **word)
{
    *word += strspn(*word, separators);
    return strcspn(*word, separators);
}

static bool is_named(const struct opal_component *component, const char *word, size_t length)
{
    return strlen(component->name) == length && strncmp(component->name, word, length) == 0;
}

static int check_name(const char *framework, const char *word, size_t length)
{
    char known[256] = "";
    for (const struct opal_component *each = components; each; each = each->next) {
        if (strcmp(each->framework, framework) != 0)
            continue;
        if (is_named(each, word, length))
            return MPI_SUCCESS;
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", each->name);
    }
    return OPAL_ERROR(MPI_ERR_ARG, "parameter %s names \"%.*s\", but the %s components are %s", framework,
                      (int)OPAL_MIN(length, 100), word, framework, known);
}

int opal_component_check_list(const char *framework, const char *list)
{
    if (*list && strchr(list + 1, '^'))
        return OPAL_ERROR(MPI_ERR_ARG, "parameter %s is \"%.200s\", but ^ may only start the list", framework,
                          list);
    if (*list == '^')
        return MPI_SUCCESS;
    for (size_t length; (length = next_word(&list)) > 0; list += length)
        OPAL_TRY(check_name(framework, list, length));
    return MPI_SUCCESS;
}

enum opal_selection opal_component_selection(const struct opal_component *component, const char *list)
{
    bool excluding = !*list || *list == '^';
    list += *list == '^';
    for (size_t length; (length = next_word(&list)) > 0; list += length)
        if (is_named(component, list, length))
            return excluding ? OPAL_EXCLUDED : OPAL_REQUIRED;
    return excluding ? OPAL_ALLOWED : OPAL_EXCLUDED;
}
