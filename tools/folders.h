/* Where the installation is now. Folders are found relative to the executable, so it can be moved. */
#pragma once

/* The caller frees the result. */
char *folder_of_headers(void);
char *folder_of_libraries(void);
