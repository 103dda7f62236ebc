// Draws what web/plots.py describes, with uPlot.
"use strict";

{
  const HEIGHT = 220;
  const drawings = new Map(); // by element
  const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
  const MARK_COLOURS = { window: "idle", failure: "fail", rollout: "schema" };
  const timeZone = document.getElementById("plots").dataset.zone || undefined;
  const times = (parts) => new Intl.DateTimeFormat("en-GB", { timeZone, ...parts });
  const CLOCK = times({ hour: "2-digit", minute: "2-digit" });
  const DATE = times({ day: "numeric", month: "short" });
  const ZONE = times({ timeZoneName: "short" });
  const zoneAt = (at) => ZONE.formatToParts(at * 1000).find((part) => part.type === "timeZoneName").value;
  const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
  const FINE = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
  const exact = (value) => (value >= 100 ? Math.round(value).toLocaleString("en") : FINE.format(value));

  function timeAxis(plot, faint, grid) {
    const values = (_, ticks, __, ___, step) =>
      ticks.map((at, n) => {
        const [clock, date] = [CLOCK.format(at * 1000), DATE.format(at * 1000)];
        if (step >= 86400) return date;
        return n && date === DATE.format(ticks[n - 1] * 1000) ? clock : `${clock}\n${date}`;
      });
    const label = `time, ${zoneAt(plot.start + plot.width * plot.buckets)}`;
    return { values, label, labelSize: 16, labelFont: "11px system-ui", size: 42, space: 64, ...faint, grid, ticks: grid };
  }

  function valueScale(plot) {
    if (plot.style !== "points") return { range: (_, __, most) => [0, Math.max(most * 1.15, plot.style === "lines" ? 1.15 : 0) || 1] };
    const guides = Object.values(plot.guides);
    return { distr: 3, range: (_, least, most) => [Math.min(least, ...guides) / 1.6, Math.max(most, ...guides) * 1.8] };
  }

  function logTicks(_, __, least, most) {
    const steps = most / least > 300 ? [1] : most / least > 8 ? [1, 2, 5] : [1, 1.5, 2, 3, 5, 7];
    const ticks = [];
    for (let power = Math.floor(Math.log10(least)); 10 ** power <= most; power++) ticks.push(...steps.map((step) => step * 10 ** power));
    return ticks.filter((tick) => tick >= least && tick <= most);
  }

  function valueAxis(plot, faint, grid) {
    const axis = { values: (_, ticks) => ticks.map(SHORT.format), label: plot.unit, labelSize: 16, labelFont: "11px system-ui", size: 48, ...faint, grid, ticks: grid };
    if (plot.style === "points") return { ...axis, splits: logTicks, filter: (_, ticks) => ticks };
    const whole = [0, 1, 2, 3, 4, 5, 6, 7].flatMap((power) => [1, 2, 5].map((step) => step * 10 ** power));
    return plot.style === "lines" ? { ...axis, incrs: whole } : axis;
  }

  function seriesOf(plot, line, shownAt) {
    const stroke = colour(`line-${line.colour}`);
    const value = (_, __, ___, place) => {
      const found = line.values[place ?? shownAt];
      return found == null ? "none" : exact(found) + (plot.style === "points" ? " s" : "");
    };
    const looks = {
      points: { paths: () => null, points: { show: true, size: 6, fill: stroke } },
      lines: { width: 2, points: { show: true, size: 3, fill: stroke } },
      bars: { paths: uPlot.paths.bars({ size: [0.8] }), width: 0, fill: stroke, points: { show: false } },
    };
    return { label: line.label, stroke, value, ...looks[plot.style] };
  }

  function annotate(chart, plot, marks) {
    const { ctx, bbox } = chart;
    const pixel = uPlot.pxRatio;
    const rule = (name, from, to) => {
      ctx.strokeStyle = ctx.fillStyle = colour(name);
      ctx.stroke(new Path2D(`M${from} L${to}`));
    };
    ctx.save();
    ctx.lineWidth = pixel;
    ctx.font = `${11 * pixel}px system-ui`;
    ctx.textBaseline = "bottom";
    ctx.textAlign = "center";
    ctx.setLineDash([2 * pixel, 4 * pixel]);
    for (const mark of marks) {
      const x = chart.valToPos(mark.at, "x", true);
      rule(MARK_COLOURS[mark.kind], [x, bbox.top], [x, bbox.top + bbox.height]);
      ctx.fillText(mark.kind === "rollout" ? "◆" : "▼", x, bbox.top + pixel);
    }
    ctx.textAlign = "left";
    ctx.setLineDash([6 * pixel, 3 * pixel]);
    for (const [label, value] of Object.entries(plot.guides)) {
      const y = chart.valToPos(value, "y", true);
      rule(label.startsWith("usual") ? "faint" : "fail", [bbox.left, y], [bbox.left + bbox.width, y]);
      const ink = ctx.fillStyle;
      ctx.fillStyle = colour("card");
      ctx.fillRect(bbox.left + 2 * pixel, y - 14 * pixel, ctx.measureText(label).width + 4 * pixel, 13 * pixel);
      ctx.fillStyle = ink;
      ctx.fillText(label, bbox.left + 4 * pixel, y - 2 * pixel);
    }
    ctx.restore();
  }

  function draw(element, plot, allMarks) {
    const end = plot.start + plot.width * plot.buckets;
    const marks = allMarks.filter((mark) => mark.at >= plot.start && mark.at < end);
    const placeOf = (at) => Math.floor((at - plot.start) / plot.width);
    const middles = plot.lines[0].values.map((_, place) => plot.start + (place + 0.5) * plot.width);
    const filled = middles.map((_, place) => place).filter((place) => plot.lines.some((line) => line.values[place] != null));
    const stops = [...new Set([...filled, ...marks.map((mark) => placeOf(mark.at))])].sort((a, b) => a - b);
    const latest = filled.at(-1);
    // Bars are stacked by drawing each sum behind the next. A logarithmic scale has no zero.
    const heights = plot.lines.map((line, n) =>
      line.values.map((value, place) => {
        if (value == null || plot.style === "lines") return value;
        if (plot.style === "points") return Math.max(value, 0.001);
        return plot.lines.slice(n).reduce((sum, below) => sum + (below.values[place] ?? 0), 0);
      }),
    );
    const faint = { stroke: colour("faint"), font: "11px system-ui" };
    const grid = { stroke: colour("line"), width: 1 };
    const when = (_, __, ___, place) => {
      const at = plot.start + (place ?? latest) * plot.width;
      const happened = marks.filter((mark) => placeOf(mark.at) === (place ?? latest)).map((mark) => `; ${mark.text}`);
      return `${DATE.format(at * 1000)}, ${CLOCK.format(at * 1000)} ${zoneAt(at)}${[...new Set(happened)].join("")}`;
    };
    const nearest = (_, __, place) => stops.reduce((best, stop) => (Math.abs(stop - place) < Math.abs(best - place) ? stop : best));
    const options = {
      width: element.clientWidth,
      height: HEIGHT,
      padding: [14, 20, 0, 0],
      tzDate: timeZone ? (at) => uPlot.tzDate(new Date(at * 1000), timeZone) : undefined,
      scales: { x: { range: [plot.start, end] }, y: valueScale(plot) },
      axes: [timeAxis(plot, faint, grid), valueAxis(plot, faint, grid)],
      series: [{ label: "From", value: when }, ...plot.lines.map((line) => seriesOf(plot, line, latest))],
      legend: { markers: { width: 0, fill: (chart, n) => (n ? chart.series[n].stroke(chart, n) : null) } },
      cursor: { y: false, drag: { x: false, y: false }, dataIdx: nearest, bind: { click: () => null } },
      hooks: { draw: [(chart) => annotate(chart, plot, marks)] },
    };
    const chart = new uPlot(options, [middles, ...heights], element);
    const point = (left) => chart.setCursor({ left: Math.min(Math.max(left, 0), chart.over.clientWidth), top: HEIGHT / 3 });
    element.onpointerdown = element.onpointermove = (event) => {
      if (event.pointerType !== "mouse") point(event.clientX - chart.over.getBoundingClientRect().left);
    };
    element.onkeydown = (event) => {
      const now = stops.indexOf(chart.legend.idxs[0] ?? latest);
      const next = { ArrowLeft: now - 1, ArrowRight: now + 1, Home: 0, End: stops.length - 1 }[event.key];
      if (next === undefined) return;
      event.preventDefault();
      point(chart.valToPos(middles[stops[next] ?? stops[now]], "x"));
    };
    element.onfocus = element.onblur = (event) => element.setAttribute("aria-live", event.type === "focus" ? "polite" : "off");
    return chart;
  }

  function drawAll() {
    const { marks } = document.getElementById("plots").dataset;
    for (const element of new Set([...drawings.keys(), ...document.querySelectorAll("[data-plot]")])) {
      const [before, from] = [drawings.get(element), [element.dataset.plot, marks, element.clientWidth, colour("text")].join()];
      if (before?.from === from) continue;
      const cursor = before?.chart.cursor;
      before?.chart.destroy();
      drawings.delete(element);
      if (!element.isConnected) continue;
      const chart = draw(element, JSON.parse(element.dataset.plot), JSON.parse(marks));
      if (cursor?.left >= 0) queueMicrotask(() => chart.setCursor({ left: cursor.left, top: cursor.top }));
      drawings.set(element, { chart, from });
    }
  }

  drawAll();
  document.addEventListener("refreshed", drawAll);
  addEventListener("resize", drawAll);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
}
