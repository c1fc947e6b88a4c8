/* The calls on the keyvals and attributes of communicators, datatypes and windows. */
#include "ompi/object/attr.h"

#include "ompi/api.h"
#include "ompi/object/code.h"
#include "ompi/object/comm.h"
#include "ompi/object/datatype/type.h"
#include "ompi/osc/win.h"
#include "ompi/p2p/p2p.h"
#include "opal/rte.h"

static const struct ompi_attr_family comm_calls = {OMPI_COMM, "comm_keyval"},
                                     type_calls = {OMPI_DATATYPE, "type_keyval"},
                                     win_calls = {OMPI_WIN, "win_keyval"},
                                     deprecated_calls = {OMPI_COMM, "keyval"};

static int attrs_of(const struct ompi_attr_family *family, void *owner, struct ompi_attrs **attrs)
{
    if (family->kind == OMPI_COMM) {
        struct ompi_comm *comm;
        OPAL_TRY(ompi_comm_get_early("comm", owner, &comm));
        *attrs = &comm->attrs;
    } else if (family->kind == OMPI_WIN) {
        struct ompi_win *win;
        OPAL_TRY(ompi_win_get(owner, &win));
        *attrs = &win->owner.comm->attrs;
    } else {
        struct ompi_type *type;
        OPAL_TRY(ompi_type_get("datatype", owner, &type));
        *attrs = &type->attrs;
    }
    return MPI_SUCCESS;
}

static int attr_replace(const struct ompi_attr_family *family, void *owner, int number, void *const *value)
{
    struct ompi_attrs *attrs;
    OPAL_TRY(attrs_of(family, owner, &attrs));
    return ompi_attrs_replace(attrs, family, owner, number, value);
}

/* NULL if the launcher did not say. */
static const int *predefined_value(int number)
{
    static const int tag_ub = OMPI_TAG_UB, nobody = MPI_PROC_NULL, everybody = MPI_ANY_SOURCE, no = 0,
                     yes = 1;
    switch (number) {
    case MPI_TAG_UB:
        return &tag_ub;
    case MPI_HOST:
        return &nobody;
    case MPI_IO:
        return &everybody;
    case MPI_WTIME_IS_GLOBAL: /* MPI_Wtime is the node's clock */
        return opal_job.local_size == opal_job.size ? &yes : &no;
    case MPI_APPNUM:
        return opal_job.app >= 0 ? &opal_job.app : NULL;
    case MPI_UNIVERSE_SIZE:
        return opal_job.universe_size > 0 ? &opal_job.universe_size : NULL;
    default:
        return &ompi_last_used_code;
    }
}

static int attr_get(const struct ompi_attr_family *family, void *owner, int number, void *attribute_val,
                    int *flag)
{
    struct ompi_attrs *attrs;
    OPAL_TRY(attrs_of(family, owner, &attrs));
    OPAL_TRY(ompi_check_pointer("attribute_val", attribute_val));
    OPAL_TRY(ompi_check_pointer("flag", flag));
    const void *value;
    if (ompi_keyval_is_predefined(family, number) && family->kind == OMPI_WIN) {
        value = ompi_win_attribute(owner, number);
        *flag = true;
    } else if (ompi_keyval_is_predefined(family, number)) {
        value = predefined_value(number);
        *flag = value != NULL;
    } else {
        OPAL_TRY(ompi_attrs_lookup(attrs, family, number, &value, flag));
    }
    if (*flag)
        memcpy(attribute_val, &value, sizeof value);
    return MPI_SUCCESS;
}

/* ---- Entry points ---- */

OMPI_API(Comm_create_keyval, MPI_Comm_copy_attr_function *comm_copy_attr_fn,
         MPI_Comm_delete_attr_function *comm_delete_attr_fn, int *comm_keyval, void *extra_state)
{
    return OMPI_CALL(MPI_COMM_SELF,
                     ompi_keyval_create(&comm_calls, (ompi_any_function *)comm_copy_attr_fn,
                                        (ompi_any_function *)comm_delete_attr_fn, comm_keyval, extra_state));
}

OMPI_API(Comm_free_keyval, int *comm_keyval)
{
    return OMPI_CALL(MPI_COMM_SELF, ompi_keyval_free(&comm_calls, comm_keyval));
}

OMPI_API(Comm_set_attr, MPI_Comm comm, int comm_keyval, void *attribute_val)
{
    return OMPI_CALL(comm, attr_replace(&comm_calls, comm, comm_keyval, &attribute_val));
}

OMPI_API(Comm_get_attr, MPI_Comm comm, int comm_keyval, void *attribute_val, int *flag)
{
    return OMPI_CALL(comm, attr_get(&comm_calls, comm, comm_keyval, attribute_val, flag));
}

OMPI_API(Comm_delete_attr, MPI_Comm comm, int comm_keyval)
{
    return OMPI_CALL(comm, attr_replace(&comm_calls, comm, comm_keyval, NULL));
}

OMPI_API(Type_create_keyval, MPI_Type_copy_attr_function *type_copy_attr_fn,
         MPI_Type_delete_attr_function *type_delete_attr_fn, int *type_keyval, void *extra_state)
{
    return OMPI_CALL(MPI_COMM_SELF,
                     ompi_keyval_create(&type_calls, (ompi_any_function *)type_copy_attr_fn,
                                        (ompi_any_function *)type_delete_attr_fn, type_keyval, extra_state));
}

OMPI_API(Type_free_keyval, int *type_keyval)
{
    return OMPI_CALL(MPI_COMM_SELF, ompi_keyval_free(&type_calls, type_keyval));
}

OMPI_API(Type_set_attr, MPI_Datatype datatype, int type_keyval, void *attribute_val)
{
    return OMPI_CALL(MPI_COMM_SELF, attr_replace(&type_calls, datatype, type_keyval, &attribute_val));
}

OMPI_API(Type_get_attr, MPI_Datatype datatype, int type_keyval, void *attribute_val, int *flag)
{
    return OMPI_CALL(MPI_COMM_SELF, attr_get(&type_calls, datatype, type_keyval, attribute_val, flag));
}

OMPI_API(Type_delete_attr, MPI_Datatype datatype, int type_keyval)
{
    return OMPI_CALL(MPI_COMM_SELF, attr_replace(&type_calls, datatype, type_keyval, NULL));
}

OMPI_API(Win_create_keyval, MPI_Win_copy_attr_function *win_copy_attr_fn,
         MPI_Win_delete_attr_function *win_delete_attr_fn, int *win_keyval, void *extra_state)
{
    return OMPI_CALL(MPI_COMM_SELF,
                     ompi_keyval_create(&win_calls, (ompi_any_function *)win_copy_attr_fn,
                                        (ompi_any_function *)win_delete_attr_fn, win_keyval, extra_state));
}

OMPI_API(Win_free_keyval, int *win_keyval)
{
    return OMPI_CALL(MPI_COMM_SELF, ompi_keyval_free(&win_calls, win_keyval));
}

OMPI_API(Win_set_attr, MPI_Win win, int win_keyval, void *attribute_val)
{
    return OMPI_CALL(win, attr_replace(&win_calls, win, win_keyval, &attribute_val));
}

OMPI_API(Win_get_attr, MPI_Win win, int win_keyval, void *attribute_val, int *flag)
{
    return OMPI_CALL(win, attr_get(&win_calls, win, win_keyval, attribute_val, flag));
}

OMPI_API(Win_delete_attr, MPI_Win win, int win_keyval)
{
    return OMPI_CALL(win, attr_replace(&win_calls, win, win_keyval, NULL));
}

OMPI_API(Keyval_create, MPI_Copy_function *copy_fn, MPI_Delete_function *delete_fn, int *keyval,
         void *extra_state)
{
    return OMPI_CALL(MPI_COMM_SELF, ompi_keyval_create(&deprecated_calls, (ompi_any_function *)copy_fn,
                                                       (ompi_any_function *)delete_fn, keyval, extra_state));
}

OMPI_API(Keyval_free, int *keyval)
{
    return OMPI_CALL(MPI_COMM_SELF, ompi_keyval_free(&deprecated_calls, keyval));
}

OMPI_API(Attr_put, MPI_Comm comm, int keyval, void *attribute_val)
{
    return OMPI_CALL(comm, attr_replace(&deprecated_calls, comm, keyval, &attribute_val));
}

OMPI_API(Attr_get, MPI_Comm comm, int keyval, void *attribute_val, int *flag)
{
    return OMPI_CALL(comm, attr_get(&deprecated_calls, comm, keyval, attribute_val, flag));
}

OMPI_API(Attr_delete, MPI_Comm comm, int keyval)
{
    return OMPI_CALL(comm, attr_replace(&deprecated_calls, comm, keyval, NULL));
}
