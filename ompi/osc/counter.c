/* A shared counter is a window that no user sees, and so needs no epochs. */
#include "ompi/osc/counter.h"

#include "ompi/osc/access.h"

int osc_counter_create(struct ompi_comm *comm, struct osc_counter **counter)
{
    struct ompi_win *win;
    OPAL_TRY(osc_win_create(comm,
                            &(struct osc_recipe){.flavor = MPI_WIN_FLAVOR_ALLOCATE,
                                                 .size = sizeof(int64_t),
                                                 .unit = 1,
                                                 .info = MPI_INFO_NULL,
                                                 .for_counter = true},
                            &win));
    *counter = (struct osc_counter *)win;
    return MPI_SUCCESS;
}

int osc_counter_update(struct osc_counter *counter, MPI_Op op, int64_t operand, int64_t *previous)
{
    struct ompi_win *win = (struct ompi_win *)counter;
    struct osc_target *target = osc_target(win, 0);
    struct osc_access access = {.verb = OSC_UPDATE,
                                .remote =
                                    convertor_of_bytes((void *)target->data.key.address, sizeof operand),
                                .origin = convertor_of_bytes(&operand, op == MPI_NO_OP ? 0 : sizeof operand),
                                .result = convertor_of_bytes(previous, sizeof operand),
                                .op = op,
                                .element = ompi_type_find(MPI_INT64_T)};
    OPAL_TRY(osc_issue(win, target, &target->data, &access, NULL));
    return osc_target_flush(target);
}

void osc_counter_lock(struct osc_counter *counter, int lock_type)
{
    struct osc_target *target = osc_target((struct ompi_win *)counter, 0);
    target->lock_type = lock_type;
    osc_lock_acquire(target);
}

void osc_counter_unlock(struct osc_counter *counter, int lock_type)
{
    struct osc_target *target = osc_target((struct ompi_win *)counter, 0);
    target->lock_type = 0;
    osc_lock_release(target, lock_type);
}

int osc_counter_free(struct osc_counter *counter)
{
    return osc_win_free((struct ompi_win *)counter);
}
