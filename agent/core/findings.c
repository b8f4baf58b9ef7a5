#include "agent/core/findings.h"

const char *const verdict_names[VERDICT_COUNT] = {"ok", "warning", "problem"};

void doctor_find(struct doctor *doctor, enum verdict verdict, const char *topic, const char *format,
                 ...)
{
    AUTO_FORMATTED(text, format);
    json_t *finding = json_append_object(json_child_array(doctor->subject, "findings"));
    json_set_text(finding, "verdict", verdict_names[verdict]);
    json_set_text(finding, "topic", topic);
    json_set_text(finding, "text", text);
    doctor->counts[verdict]++;
    if (verdict > doctor->worst)
        doctor->worst = verdict;
}
