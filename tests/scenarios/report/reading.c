#include "tests/scenarios/report/reading.h"

#include "agent/history/ledger.h"
#include "agent/report/formats.h"
#include "agent/report/load.h"
#include "tests/unit/test.h"

void rig_load_report(struct rig *rig, struct report_query query, struct report *report)
{
    CLEANUP(ledger_tail_clear) struct ledger_tail tail = {0};
    struct error error = {0};
    if (rig->host.agent)
        ledger_take_tail(rig->host.agent, &tail);
    AUTO_JSON *open = ledger_tail_to_json(&tail);
    struct report_source source = {
        .state_dir = rig->host.state_dir, .now = loop_wall(rig->loop), .tail = open};
    /* The journal then has slices that the tail has too. */
    if (rig->host.agent)
        sim_run(rig->sim, 6 * MINUTE);
    query.since = time_latest(query.since, RIG_MONDAY - DAY);
    report_load(report, &query, &source, &error);
    CHECK_STR(error.text, "");
}

json_t *rig_report(struct rig *rig, struct report_query query)
{
    AUTO_REPORT report = {0};
    rig_load_report(rig, query, &report);
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    report_print_json(&report, out);
    fclose(out);
    return json_parse(text, size, NULL);
}
