/* What PMIx 4.2 takes for granted while it starts, as a client or a server. It crashes without. */
#pragma once

#include "opal/base.h"

/* How many more descriptors this process can open, up to `wanted`. */
int opal_spare_descriptors(int wanted);
/* Sets HOME if the user has no home folder, and says whether it did. The caller then unsets it. */
bool opal_lend_home(void);
