/* A bond is a set of processes that must not exit until all of them have finished with one another. The fence
 * of MPI_Finalize gives that to one job's world model; bonds give it to connected jobs and to sessions.
 *
 * A communicator that joins processes for the first time gets a bond, and those made from it share that bond.
 * When a process has no more use for the bond it enters a barrier, and finalising waits for that barrier. */
#pragma once

#include "ompi/comm/create.h"

struct ompi_bond;

/* Binds the members of `comm`, which is open. `own` is a blank communicator for the barrier, whose ids are
 * the keys of `offers`: the local group's by rank, then any remote group's. Takes over `own`, and `lifeline`
 * unless it is negative: a socket to another member, whose loss ends the job. */
void ompi_bond_make(struct ompi_comm *comm, struct ompi_comm *own, const struct ompi_offer *offers,
                    int lifeline);
/* These two accept NULL, and never call the PML. */
struct ompi_bond *ompi_bond_retain(struct ompi_bond *bond);
void ompi_bond_release(struct ompi_bond *bond);

/* Whether `comm` is this process's last user of its bond, and has all the bond's members. */
bool ompi_bond_ends_with(const struct ompi_comm *comm);
/* Waits until all members are done with the bond. */
void ompi_bond_end(struct ompi_bond *bond);
/* The same for all bonds of a session, or of the world model if it is 0. */
void ompi_bonds_end(uint32_t session);
