/* Plug-ins: components in shared objects named FRAMEWORK_NAME.so. They are looked for in the folders of
 * the parameter component_path, and then in the folder `tern` beside the library. */
#pragma once

#include "opal/base.h"

/* Declares a component for each plug-in of the framework, and reads its parameters. One that `list`
 * names is loaded, and failing to is an error. If `wanted`, so are all others that `list` allows. The
 * rest, and those that are not of this `version`, are declared as `unavailable`. */
OPAL_EXPORT int opal_plugins_load(const char *framework, unsigned version, const char *list, bool wanted);

/* Interface versions, while a plug-in's constructors run; otherwise both are 0. */
struct opal_loading {
    unsigned expected, shown;
};
OPAL_INTERNAL extern struct opal_loading opal_loading;

/* False while a plug-in is being loaded that has not shown the right version. Whatever it declares
 * may have another layout, and must not be touched. */
static inline bool opal_declarations_accepted(void)
{
    return opal_loading.shown == opal_loading.expected;
}
