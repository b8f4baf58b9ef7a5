/* The forms that a report takes. */
#pragma once

#include "agent/report/report.h"
#include "base/buf.h"

#include <stdio.h>

#define LARGEST_PAGE (64 * MIB)

/* These three show its first table. */
void report_print_text(const struct report *report, FILE *out);
void report_print_csv(const struct report *report, FILE *out);
void report_print_json(const struct report *report, FILE *out);

/* As in the JSON form. */
json_t *report_row_to_json(const struct report_row *row, struct report_split by);

/* One page that needs no script and nothing from elsewhere. The report has a page's tables. */
void report_write_page(const struct report *report, struct buf *out);
