/* Components: the interchangeable implementations of a framework, such as the BTLs. A framework's
 * parameter selects among them: "" allows all, "self,sm" those named, and "^sm" all others. */
#pragma once

#include "opal/base.h"

struct opal_component {
    const char *framework, *name, *help;
    int priority;                /* the highest is tried first */
    const char *unavailable;     /* if set, this only stands for a plug-in that is not loaded, and says why */
    struct opal_component *next; /* in order of falling priority */
};

#define OPAL_COMPONENT(component) \
    __attribute__((constructor)) static void declare_component(void) \
    { \
        opal_component_declare(&(component)); \
    } \
    _Static_assert(true, "takes the semicolon")

/* In a plug-in, takes the place of OPAL_COMPONENT. `version` is that of the framework's interface. It is
 * shown before anything is declared. */
#define OPAL_PLUGIN(component, version) \
    __attribute__((constructor(101))) static void show_version(void) \
    { \
        opal_plugin_show_version(version); \
    } \
    OPAL_COMPONENT(component)

enum opal_selection {
    OPAL_EXCLUDED,
    OPAL_ALLOWED,  /* may be passed over if it cannot work */
    OPAL_REQUIRED, /* the user named it, so a failure to start is an error */
};

OPAL_EXPORT void opal_component_declare(struct opal_component *component);
/* This one function is the same in every version. */
OPAL_EXPORT void opal_plugin_show_version(unsigned version);
/* The first component of any framework; follow `next` for the rest. */
OPAL_EXPORT struct opal_component *opal_components(void);

/* Fails if `list` asks for a component that the framework lacks. Excluding one is harmless. */
int opal_component_check_list(const char *framework, const char *list);
enum opal_selection opal_component_selection(const struct opal_component *component, const char *list);
