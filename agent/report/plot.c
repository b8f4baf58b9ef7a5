/*
 * Across, everything is placed in percent, and down in pixels. So a plot fits any width without a
 * script, and its text keeps its size.
 */
#include "agent/report/plot.h"

#include "agent/report/figures.h"

#include <math.h>
#include <string.h>

enum {
    MARK_ROW = 22,
    TITLE_HEIGHT = 24,
    PANEL_HEIGHT = 76,
    PANEL_PITCH = TITLE_HEIGHT + PANEL_HEIGHT + 6,
    MOST_TICKS = 8,
};

struct plot {
    const struct timeline *timeline;
    struct buf *out;
    msec start, end;
    bool has_usage; /* else its panel is left out */
    int bottom;
};

void html_add_text(struct buf *out, const char *text)
{
    AUTO_FREE char *clean = xstrdup(text);
    text_copy(clean, strlen(text) + 1, text);
    for (const char *at = clean; *at; at++)
        if (strchr("&<>\"'", *at))
            buf_printf(out, "&#%d;", *at);
        else
            buf_add(out, at, 1);
}

static double percent_at(const struct plot *plot, msec time)
{
    return fmin(fmax(100.0 * (double)(time - plot->start) / (double)(plot->end - plot->start), 0),
                100);
}

static double mean_of(const struct stretch *stretch, enum series series)
{
    return stretch->weights[series] > 0 ? stretch->sums[series] / stretch->weights[series] : NAN;
}

static double highest(const struct plot *plot, enum series series)
{
    double most = NAN;
    VEC_FOREACH (stretch, &plot->timeline->stretches)
        most = fmax(most, mean_of(stretch, series));
    return most;
}

/* A round number a little above `most`, whose half is round too. */
static double scale_for(double most)
{
    static const double steps[] = {1.2, 1.6, 2, 3, 4, 6, 8, 10, 12};
    if (!(most > 0))
        return 1;
    double unit = pow(10, floor(log10(most)));
    size_t i = 0;
    while (i + 1 < COUNT_OF(steps) && steps[i] * unit < most * 1.02)
        i++;
    return steps[i] * unit;
}

/* Steps, broken where nothing is known. An area is closed along the axis. */
static void add_path(const struct plot *plot, enum series series, double top, const char *class,
                     bool area)
{
    struct buf *out = plot->out;
    msec reached = 0; /* 0 while the pen is up */
    double level = 0;
    buf_printf(out, "<path class=\"%s\" d=\"", class);
    VEC_FOREACH (stretch, &plot->timeline->stretches) {
        double value = mean_of(stretch, series), y = round(1000 * (1 - value / top)) / 10;
        if (reached && (isnan(value) || stretch->start > reached)) {
            buf_printf(out, "H%.2f%s", percent_at(plot, reached), area ? "V100Z" : "");
            reached = 0;
        }
        if (isnan(value))
            continue;
        double x = percent_at(plot, stretch->start);
        if (!reached)
            buf_printf(out, area ? "M%.2f 100V%g" : "M%.2f %g", x, y);
        else if (y != level)
            buf_printf(out, "H%.2fV%g", x, y);
        level = y;
        reached = stretch->end;
    }
    if (reached)
        buf_printf(out, "H%.2f%s", percent_at(plot, reached), area ? "V100Z" : "");
    buf_add_text(out, "\"/>\n");
}

/* Leaves open an element in which paths run from 0 to 100 both ways. */
static void open_panel(const struct plot *plot, int place, const char *title, double top)
{
    int y = MARK_ROW + place * PANEL_PITCH + TITLE_HEIGHT;
    buf_printf(plot->out, "<text class=\"title\" y=\"%d\">", y - 8);
    html_add_text(plot->out, title);
    buf_printf(plot->out, "%s</text>\n", isnan(top) ? ": not known" : "");
    for (int i = 0; i <= 2; i++) {
        int line = y + i * PANEL_HEIGHT / 2;
        buf_printf(plot->out, "<line class=\"grid\" x2=\"100%%\" y1=\"%d\" y2=\"%d\"/>", line,
                   line);
        if (!isnan(top))
            buf_printf(plot->out, "<text x=\"-6\" y=\"%d\" text-anchor=\"end\">%g</text>\n",
                       line + 4, top * (2 - i) / 2);
    }
    VEC_FOREACH (stretch, &plot->timeline->stretches)
        if (stretch->unobserved)
            buf_printf(plot->out,
                       "<rect class=\"blind\" x=\"%.2f%%\" width=\"%.2f%%\" y=\"%d\" height=\"%d\">"
                       "<title>Unobserved from %s to %s</title></rect>\n",
                       percent_at(plot, stretch->start),
                       percent_at(plot, stretch->end) - percent_at(plot, stretch->start), y,
                       PANEL_HEIGHT, report_time(stretch->start).text,
                       report_time(stretch->end).text);
    buf_printf(plot->out,
               "<svg y=\"%d\" width=\"100%%\" height=\"%d\" viewBox=\"0 0 100 100\" "
               "preserveAspectRatio=\"none\">\n",
               y, PANEL_HEIGHT);
}

static void add_panels(const struct plot *plot)
{
    const char *currency = plot->timeline->currency;
    AUTO_FREE char *title = xasprintf("Price per worker-hour%s%s", *currency ? ", " : "", currency);
    double price = highest(plot, SERIES_PRICE), top = isnan(price) ? NAN : scale_for(price);
    open_panel(plot, 0, title, top);
    add_path(plot, SERIES_PRICE, top, "price", false);
    buf_add_text(plot->out, "</svg>\n");

    double size = fmax(fmax(highest(plot, SERIES_SIZE), highest(plot, SERIES_FIXED_SIZE)),
                       fmax(highest(plot, SERIES_RUNNING), highest(plot, SERIES_MODELLED_SIZE)));
    top = 2 * ceil(scale_for(size) / 2);
    open_panel(plot, 1, "Size, in workers", top);
    add_path(plot, SERIES_RUNNING, top, "running", true);
    add_path(plot, SERIES_FIXED_SIZE, top, "fixed", false);
    add_path(plot, SERIES_SIZE, top, "size", false);
    add_path(plot, SERIES_MODELLED_SIZE, top, "would", false);
    buf_add_text(plot->out, "</svg>\n");

    if (!plot->has_usage)
        return;
    open_panel(plot, 2, "GPU use, %", 100);
    add_path(plot, SERIES_UTIL, 100, "util", false);
    buf_add_text(plot->out, "</svg>\n");
}

static struct short_text tick_label(msec time, msec step, msec span)
{
    static const char months[][4] = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                     "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
    struct short_text stamp = time_format(time), label;
    size_t month = (strtoul(stamp.text + 5, NULL, 10) + 11) % 12;
    if (time % DAY)
        text_format(label.text, sizeof label.text, "%.*s", step < MINUTE ? 8 : 5, stamp.text + 11);
    else if (span > 300 * DAY)
        text_format(label.text, sizeof label.text, "%s %.4s", months[month], stamp.text);
    else
        text_format(label.text, sizeof label.text, "%s %lu", months[month],
                    strtoul(stamp.text + 8, NULL, 10));
    return label;
}

/* A narrow screen shows every other label. */
static void add_time_axis(const struct plot *plot)
{
    static const msec steps[] = {SECOND,      5 * SECOND,  15 * SECOND, MINUTE,   5 * MINUTE,
                                 15 * MINUTE, 30 * MINUTE, HOUR,        2 * HOUR, 3 * HOUR,
                                 6 * HOUR,    12 * HOUR,   DAY};
    msec step = 0, span = plot->end - plot->start;
    for (size_t i = 0; !step || span / step >= MOST_TICKS; i++)
        step = i < COUNT_OF(steps) ? steps[i] : 2 * step;
    for (msec time = (plot->start + step - 1) / step * step; time <= plot->end; time += step) {
        double x = percent_at(plot, time);
        buf_printf(plot->out,
                   "<line class=\"tick\" x1=\"%.2f%%\" x2=\"%.2f%%\" y1=\"%d\" y2=\"%d\"/>"
                   "<text%s x=\"%.2f%%\" y=\"%d\" text-anchor=\"%s\">%s</text>\n",
                   x, x, plot->bottom, plot->bottom + 5, time / step % 2 ? " class=\"minor\"" : "",
                   x, plot->bottom + 19, x > 96 ? "end" : "middle",
                   tick_label(time, step, span).text);
    }
}

static struct short_text change_of(const struct mark *mark)
{
    struct short_text change = {""};
    if (mark->to >= 0)
        text_format(change.text, sizeof change.text, "%d → %d", mark->from, mark->to);
    if (mark->kind == MARK_REHEARSAL)
        text_copy(change.text + strlen(change.text), sizeof change.text - strlen(change.text),
                  " (not made)");
    return change;
}

static void add_mark(const struct plot *plot, const struct mark *mark)
{
    static const char *const classes[] = {"resize", "rehearsal", "event"};
    int y = mark->kind == MARK_EVENT ? 6 : MARK_ROW - 5;
    const char *glyph = mark->kind == MARK_EVENT ? "M0-5 4 0 0 5-4 0Z"
                        : mark->to > mark->from  ? "M0-5 5 4H-5Z"
                        : mark->to < mark->from  ? "M0 5 5-4H-5Z"
                                                 : "M-4-4H4V4H-4Z";
    buf_printf(plot->out, "<svg class=\"mark %s\" x=\"%.2f%%\" y=\"%d\"><title>%s %s ",
               classes[mark->kind], percent_at(plot, mark->time), y, report_time(mark->time).text,
               change_of(mark).text);
    html_add_text(plot->out, mark->message);
    buf_printf(plot->out, "</title><path d=\"%s\"/><line y1=\"5\" y2=\"%d\"/></svg>\n", glyph,
               plot->bottom - y);
}

static void list_marks(const struct timeline *timeline, struct buf *out)
{
    size_t count = timeline->marks.count;
    if (!count)
        return;
    buf_printf(out, "<details><summary>Decisions and events: %zu", count);
    if (timeline->marks_dropped)
        buf_printf(out, ", the newest of %zu", count + timeline->marks_dropped);
    buf_add_text(out, "</summary><ol class=\"marks\">\n");
    VEC_FOREACH (mark, &timeline->marks) {
        buf_printf(out, "<li><time>%s</time> <b>%s</b> ", report_time(mark->time).text,
                   change_of(mark).text);
        html_add_text(out, mark->message);
        buf_add_text(out, " <span class=\"tag\">");
        html_add_text(out, mark->reason);
        buf_add_text(out, "</span></li>\n");
    }
    buf_add_text(out, "</ol></details>\n");
}

void report_plot(const struct timeline *timeline, struct buf *out)
{
    struct plot plot = {.timeline = timeline, .out = out};
    VEC_FOREACH (stretch, &timeline->stretches) {
        plot.start = time_earliest(plot.start, stretch->start);
        plot.end = time_latest(plot.end, stretch->end);
    }
    if (plot.end <= plot.start)
        return;
    plot.has_usage = !isnan(highest(&plot, SERIES_UTIL));
    plot.bottom = MARK_ROW + (1 + plot.has_usage) * PANEL_PITCH + TITLE_HEIGHT + PANEL_HEIGHT;
    buf_printf(out,
               "<p class=\"soft\"><time>%s</time> to <time>%s</time></p>\n<div class=\"plot\"><svg "
               "width=\"100%%\" "
               "height=\"%d\" role=\"img\" aria-label=\"Price, size and GPU use over time\">\n",
               report_time(plot.start).text, report_time(plot.end).text, plot.bottom + 26);
    VEC_FOREACH (mark, &timeline->marks)
        if (mark->time >= plot.start && mark->time <= plot.end)
            add_mark(&plot, mark);
    add_panels(&plot);
    add_time_axis(&plot);
    buf_add_text(out, "</svg></div>\n");
    list_marks(timeline, out);
}
