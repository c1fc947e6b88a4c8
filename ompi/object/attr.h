/* Keyvals and attributes, for every kind of object that has them. */
#pragma once

#include "ompi/base/argument.h"
#include "ompi/base/handle.h"

/* How a family of entry points names its keyval argument, and which objects it is for. */
struct ompi_attr_family {
    enum ompi_kind kind;
    char keyval[12];
};

/* These two check their arguments, as MPI_Comm_create_keyval and MPI_Comm_free_keyval do. */
int ompi_keyval_create(const struct ompi_attr_family *family, ompi_any_function *copy_fn,
                       ompi_any_function *delete_fn, int *number, void *extra_state);
int ompi_keyval_free(const struct ompi_attr_family *family, int *number);
bool ompi_keyval_is_predefined(const struct ompi_attr_family *family, int number);

/* An object's attributes. Zero is the empty set. */
struct ompi_attrs {
    struct ompi_attr *newest;
};

/* For a keyval that is not predefined. */
int ompi_attrs_lookup(const struct ompi_attrs *attrs, const struct ompi_attr_family *family, int number,
                      const void **value, int *found);

/* These run the user's callbacks, with the lock dropped. `owner` is the handle that they get. A copy
 * that fails leaves what it had copied in `to`, for the caller to clear. */
int ompi_attrs_copy(const struct ompi_attrs *from, void *owner, struct ompi_attrs *to);
/* Deletes from newest to oldest, and stops at the first callback that fails. */
int ompi_attrs_clear(struct ompi_attrs *attrs, void *owner);
/* Deletes the attribute if it is there, and then sets it to `*value` unless `value` is NULL. */
int ompi_attrs_replace(struct ompi_attrs *attrs, const struct ompi_attr_family *family, void *owner,
                       int number, void *const *value);
