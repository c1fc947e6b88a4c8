/* Attribute caching, for every kind of object that has it. The entry points are here too. */
#pragma once

#include "ompi/api.h"

/* An object's attributes. Zero is the empty set. */
struct ompi_attrs {
    struct ompi_attr *newest;
};

/* These run the user's callbacks, with the lock dropped. `owner` is the handle that they get. A copy
 * that fails leaves what it had copied in `to`, for the caller to clear. */
int ompi_attrs_copy(const struct ompi_attrs *from, void *owner, struct ompi_attrs *to);
/* Deletes from newest to oldest, and stops at the first callback that fails. */
int ompi_attrs_clear(struct ompi_attrs *attrs, void *owner);
