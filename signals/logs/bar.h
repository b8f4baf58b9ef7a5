/* One drawing of a tqdm bar: "Epoch 3:  45%|####5     | 45/100 [00:09<00:11,  5.00it/s]". */
#pragma once

#include "signals/logs/scan.h"

/* Sets the form and the numbers. False unless the line holds a whole bar. */
bool log_bar_read(const char *line, struct log_line *read);
