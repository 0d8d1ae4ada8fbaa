// One run's queues and jobs on one time axis.

const [JOBS_ON_A_PAGE, MOST_POINTS, MOST_MARKS] = [60, 1500, 400];
const [LABELS, AXIS_ROOM, RIGHT, TOP, BOTTOM, GAP] = [190, 34, 14, 8, 8, 14];
const TICK_STEPS = [10, 50, 100, 200, 500, ...[1, 2, 5, 10, 15, 30].flatMap((n) => [n * 1e3, n * 6e4]), ...[1, 2, 3, 6, 12].map((n) => n * 36e5)].sort((a, b) => a - b);
const STATE_WORDS = { unadmitted: "not admitted", waiting: "waiting", partial: "running, some pods wait", running: "running", unknown: "unknown" };

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
// Plotly reads a time without a zone as it is, and labels as a little HTML.
const plotTime = (time) => isoTime(time).slice(0, -1);
const plotText = (text) => text.replace(/[&<>]/g, (char) => `&#${char.charCodeAt(0)};`);

class Chart {
  constructor(card, actions) {
    Object.assign(this, { card, actions, plot: card.querySelector(".chart") });
    const turn = (step) => actions.choose({ run: this.run.index, page: this.page + step });
    const buttons = { earlier: () => turn(-1), later: () => turn(1), "zoom-in": () => actions.zoomBy(0.5), "zoom-out": () => actions.zoomBy(2), "zoom-all": () => actions.zoomOut() };
    for (const [name, onclick] of Object.entries(buttons)) card.querySelector(`.${name}`).onclick = onclick;
    // Plotly's own dragging takes a finger's swipe too, which must scroll.
    const selection = card.querySelector(".selection");
    const xIn = ({ clientX }) => clientX - this.plot.getBoundingClientRect().left;
    this.plot.onpointerdown = (press) => {
      this.pressed = press.button === 0 ? xIn(press) : null;
      if (press.pointerType === "mouse") this.plot.setPointerCapture(press.pointerId);
    };
    this.plot.onpointermove = (move) => {
      selection.hidden = this.pressed == null || move.pointerType !== "mouse";
      Object.assign(selection.style, { left: `${Math.min(this.pressed, xIn(move))}px`, width: `${Math.abs(this.pressed - xIn(move))}px` });
    };
    this.plot.onpointercancel = () => (this.pressed = null);
    this.plot.onpointerup = (release) => {
      const [pressed, x] = [this.pressed, xIn(release)];
      this.pressed = null;
      selection.hidden = true;
      if (pressed == null) return;
      if (Math.abs(x - pressed) < 8) this.click(release);
      else if (release.pointerType === "mouse") actions.zoom(this.timeAt(Math.min(pressed, x)), this.timeAt(Math.max(pressed, x)));
    };
    this.plot.ondblclick = () => actions.zoomOut();
  }

  async draw(run, view, queues, turnsToChosen) {
    this.run = run;
    this.card.querySelector("h2").textContent = this.actions.runs.length > 1 ? run.label : "Timeline";
    const all = jobsInView(run, view);
    const chosen = turnsToChosen ? all.indexOf(run.bySubject.get(view.job)) : -1;
    const lastPage = Math.max(0, Math.ceil(all.length / JOBS_ON_A_PAGE) - 1);
    this.page = Math.max(0, Math.min(chosen < 0 ? view.page : Math.floor(chosen / JOBS_ON_A_PAGE), lastPage));
    const first = this.page * JOBS_ON_A_PAGE;
    Object.assign(this, { view, queues: queues.shown, jobs: all.slice(first, first + JOBS_ON_A_PAGE) });
    this.rows = new Map(this.jobs.map((job, row) => [job, row]));
    this.rowHeight = Math.max(this.jobs.length > 30 ? 16 : this.jobs.length > 12 ? 22 : 36, matchMedia("(pointer: coarse)").matches ? 28 : 0);
    this.queueHeight = this.queues.length > 2 ? 90 : 130;
    this.jobsTop = TOP + this.queues.length * (this.queueHeight + GAP);
    this.height = this.jobsTop + Math.max(this.jobs.length, 1) * this.rowHeight + BOTTOM;
    this.left = Math.min(LABELS, Math.round(this.plot.clientWidth * 0.32)) + AXIS_ROOM;
    this.scales = new Map(this.queues.map((queue) => [queue, scaleFor(this.actions.runs, queue, view.resource)]));
    this.drawAxis();
    this.describePage(first, all.length, lastPage, queues.count);

    const traces = [...this.queues.flatMap((queue, index) => this.queueTraces(queue, `y${index + 2}`)), ...this.barTraces(), ...this.markTraces()];
    await Plotly.react(this.plot, traces, this.layout(), { displayModeBar: false, doubleClick: false, showTips: false });
    this.drawLabels();
  }

  // It is apart from the plot so that it can stay in sight.
  drawAxis() {
    const { from, to } = this.view;
    const least = (this.plot.clientWidth < 500 ? 56 : 84) / this.pixelsPerMillisecond();
    const step = TICK_STEPS.find((each) => each >= least) ?? Math.ceil(least / 864e5) * 864e5;
    this.ticks = [];
    for (let time = Math.ceil(from / step) * step; time <= to; time += step) this.ticks.push(time);
    const text = (time) => (time % 864e5 === 0 && step >= 36e5 ? isoTime(time).slice(0, 10) : isoTime(time).slice(11, step < 1e3 ? 22 : step < 6e4 ? 19 : 16));
    const place = (time) => `left: ${Math.min(Math.max(this.xOf(time), this.left + 12), this.plot.clientWidth - 26)}px`;
    refill(this.card.querySelector(".ticks"), this.ticks.map((time) => element("time", { style: place(time) }, text(time))));
  }

  describePage(first, count, lastPage, queueCount) {
    const jobs = count ? `Jobs ${first + 1} to ${first + this.jobs.length} of ${count.toLocaleString("en")} in view.` : "No job in view.";
    const queues = queueCount > this.queues.length ? ` ${this.queues.length} of ${queueCount} queues: the filter shows any other.` : "";
    this.card.querySelector(".pager span").textContent = jobs + queues;
    Object.assign(this.card.querySelector(".earlier"), { hidden: !lastPage, disabled: this.page === 0 });
    Object.assign(this.card.querySelector(".later"), { hidden: !lastPage, disabled: this.page === lastPage });
  }

  layout() {
    const plotHeight = this.height - TOP - BOTTOM;
    const fraction = (pixel) => Math.max(0, 1 - (pixel - TOP) / plotHeight);
    const grid = { gridcolor: colour("line"), zeroline: false };
    const layout = {
      height: this.height, width: this.plot.clientWidth, margin: { l: this.left, r: RIGHT, t: TOP, b: BOTTOM, autoexpand: false },
      paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)", font: { color: colour("faint"), size: 11, family: "system-ui, sans-serif" },
      showlegend: false, dragmode: false, shapes: [], barmode: "overlay", hovermode: "closest", hoverdistance: 8,
      xaxis: { ...grid, type: "date", range: [this.view.from, this.view.to].map(plotTime), fixedrange: true, tickvals: this.ticks.map(plotTime), showticklabels: false, anchor: "free" },
      yaxis: { visible: false, fixedrange: true, domain: [0, fraction(this.jobsTop)], range: [Math.max(this.jobs.length, 1) - 0.5, -0.5] },
    };
    this.queues.forEach((queue, index) => {
      const top = TOP + index * (this.queueHeight + GAP);
      const { knee, peak, height } = this.scales.get(queue);
      const ticks = knee < peak ? { tickvals: [0, knee, height(peak)], ticktext: [0, knee, peak].map((amount) => amount.toLocaleString("en", { notation: "compact" })) } : { nticks: 4 };
      layout[`yaxis${index + 2}`] = { ...grid, ...ticks, fixedrange: true, range: [0, 1.06 * height(peak)], domain: [fraction(top + this.queueHeight), fraction(top + 4)] };
      const squeezed = { type: "rect", layer: "below", xref: "paper", x0: 0, x1: 1, yref: `y${index + 2}`, y0: knee, y1: 1.06 * height(peak) };
      if (knee < peak) layout.shapes.push({ ...squeezed, fillcolor: colour("page"), line: { width: 0 } });
    });
    return layout;
  }

  queueTraces(queue, yaxis) {
    const { from, to, resource } = this.view;
    const series = this.run.queues.get(queue)?.get(resource) ?? [];
    const rows = series.slice(Math.max(0, lastAt(series, from)), lastAt(series, to) + 1);
    if (rows.length) rows.push([Math.max(Math.min(to, this.run.end), rows.at(-1)[0]), ...rows.at(-1).slice(1)]);
    const lines = { requested: ["dot", 1.2], allocated: ["solid", 2], deserved: ["dash", 2], reported: ["solid", 1.3], capability: ["solid", 1] };
    return SERIES.map((name, index) => {
      const points = thinned(rows, index + 1);
      const amounts = points.map((row) => (row[index + 1] == null ? null : row[index + 1] / scaleOf(resource)));
      return {
        type: "scatter", mode: rows[0]?.[0] === rows.at(-1)?.[0] ? "markers" : "lines", yaxis, name, marker: { color: colour(name) },
        x: points.map((row) => plotTime(row[0])), y: amounts.map((amount) => amount && this.scales.get(queue).height(amount)), customdata: amounts,
        line: { shape: "hv", color: colour(name), dash: lines[name][0], width: lines[name][1] },
        ...(name === "allocated" && { fill: "tozeroy", fillcolor: `${colour(name)}30` }),
        hovertemplate: `${name}: %{customdata:,.4~g}<extra></extra>`,
      };
    });
  }

  barTraces() {
    const spans = this.jobs.flatMap((job, row) => job.spans.map((span) => ({ ...span, row })))
      .filter((span) => span.end >= this.view.from && span.start <= this.view.to);
    const thinnest = 2 / this.pixelsPerMillisecond();
    return Object.keys(STATE_WORDS).map((state) => {
      const own = spans.filter((span) => span.state === state);
      return {
        type: "bar", orientation: "h", width: 0.62, name: state, marker: { color: colour(state), line: { width: 0 } },
        y: own.map((span) => span.row), base: own.map((span) => plotTime(span.start)), x: own.map((span) => Math.max(span.end - span.start, thinnest)),
        hovertext: own.map((span) => `${STATE_WORDS[state]} for ${duration(span.end - span.start)}`), hoverinfo: "text",
      };
    });
  }

  markTraces() {
    const inView = (time) => time >= this.view.from && time <= this.view.to;
    this.marks = this.jobs.flatMap((job) => job.evictions).filter((eviction) => inView(eviction.at));
    this.card.querySelector(".squeezed").hidden = [...this.scales.values()].every(({ knee, peak }) => knee === peak);
    const arrows = this.marks.filter((eviction) => this.rows.has(eviction.preemptor) && eviction.preemptor !== eviction.victim).slice(0, MOST_MARKS);
    const [ink, slant] = [colour("eviction"), 14 / this.pixelsPerMillisecond()];
    const arrowTrace = (own, dash) => ({
      type: "scatter", mode: "lines+markers", name: "arrows", hoverinfo: "skip", line: { color: ink, width: 1.2, dash },
      x: own.flatMap((eviction) => [plotTime(eviction.at - slant), plotTime(eviction.at), null]),
      y: own.flatMap((eviction) => [this.rows.get(eviction.preemptor), this.rows.get(eviction.victim), null]),
      marker: { color: ink, angleref: "previous", line: { width: 0 }, size: own.flatMap(() => [6, 11, 0]), standoff: own.flatMap(() => [0, 5, 0]), symbol: own.flatMap(() => ["circle", "arrow", "circle"]) },
    });
    const findings = this.jobs.flatMap((job) => job.findings).filter((finding) => inView(finding.since));
    return [
      arrowTrace(arrows.filter((eviction) => !eviction.inferred), "solid"),
      arrowTrace(arrows.filter((eviction) => eviction.inferred), "dot"),
      {
        type: "scatter", mode: "markers", name: "findings", hoverinfo: "text", hovertext: findings.map((finding) => plotText(finding.rule)),
        x: findings.map((finding) => plotTime(finding.since)), y: findings.map((finding) => this.rows.get(finding.job)),
        marker: { symbol: "triangle-up", size: 12, color: findings.map((finding) => colour(finding.verdict)), line: { color: colour("card"), width: 1 } },
      },
      {
        type: "scatter", mode: "markers", uid: "evictions", hoverinfo: "text", hovertext: this.marks.map((eviction) => plotText(`${eviction.pod} evicted`)),
        x: this.marks.map((eviction) => plotTime(eviction.at)), y: this.marks.map((eviction) => this.rows.get(eviction.victim)),
        marker: { symbol: "x", size: 11, color: ink, line: { color: colour("card"), width: 1 } },
      },
    ];
  }

  drawLabels() {
    const place = (label, top, height, lineHeight = height) => {
      Object.assign(label.style, { top: `${top}px`, height: `${height}px`, lineHeight: `${lineHeight}px`, width: `${this.left - AXIS_ROOM}px` });
      return label;
    };
    const queueLabels = this.queues.map((queue, index) => place(element("div", { className: "queue" }), TOP + index * (this.queueHeight + GAP), this.queueHeight, 15));
    const jobLabels = this.jobs.map((job, row) => {
      const facts = [job.queue, job.priority].filter(Boolean).join(" · ");
      const className = job.findings.some((finding) => finding.verdict !== "policy") ? "link flagged" : "link";
      const label = Object.assign(jobLink(this.run, job), { className, title: `${job.subject}\n${facts}` });
      label.append(element("small", {}, ` ${facts}`));
      return place(label, this.jobsTop + row * this.rowHeight, this.rowHeight);
    });
    refill(this.card.querySelector(".labels"), queueLabels, jobLabels);
  }

  rowOf(subject) {
    return this.rows?.has(this.run.bySubject.get(subject)) && this.card.querySelector(".band");
  }

  scrollTo(subject) {
    const row = this.rowOf(subject);
    (row || this.card).scrollIntoView({ block: row ? "nearest" : "start" });
  }

  drawCursor({ at, job, resource }) {
    const x = this.xOf(at);
    const cursor = this.card.querySelector(".cursor");
    cursor.hidden = x < this.left || x > this.plot.clientWidth - RIGHT;
    Object.assign(cursor.style, { left: `${x}px`, top: `${TOP}px`, bottom: `${BOTTOM}px` });
    const row = this.rows.get(this.run.bySubject.get(job));
    const band = Object.assign(this.card.querySelector(".band"), { hidden: row === undefined });
    Object.assign(band.style, { top: `${this.jobsTop + row * this.rowHeight}px`, height: `${this.rowHeight}px` });
    this.queues.forEach((queue, index) => {
      const series = this.run.queues.get(queue)?.get(resource) ?? [];
      const [, requested, allocated, deserved, reported, capability] = series[lastAt(series, at)] ?? [0, 0, 0];
      const others = Object.entries({ deserved, requested, capability, reported: reported === allocated ? null : reported }).filter(([, amount]) => amount != null);
      const lines = [`queue ${queue}`, `${amountOf(allocated, resource)} allocated`, ...others.map(([name, amount]) => `${figure(amount, resource)} ${name}`)];
      this.card.querySelectorAll(".labels .queue")[index].textContent = (at > this.run.end ? [lines[0], "after the log's end"] : lines).join("\n");
    });
  }

  pixelsPerMillisecond() {
    return (this.plot.clientWidth - this.left - RIGHT) / (this.view.to - this.view.from);
  }

  xOf(time) {
    return this.left + (time - this.view.from) * this.pixelsPerMillisecond();
  }

  timeAt(x) {
    return Math.round(this.view.from + Math.max(x - this.left, 0) / this.pixelsPerMillisecond());
  }

  click({ clientX, clientY, pointerType }) {
    const box = this.plot.getBoundingClientRect();
    const [x, y, { run, actions }] = [clientX - box.left, clientY - box.top, this];
    if (x < this.left) return;
    const at = Math.min(this.timeAt(x), actions.defaults.at);
    const job = this.jobs[Math.floor((y - this.jobsTop) / this.rowHeight)];
    const distance = (eviction) => Math.abs(this.xOf(eviction.at) - x);
    const near = this.marks.filter((each) => each.victim === job && distance(each) <= (pointerType === "mouse" ? 7 : 16));
    const [eviction] = near.sort((a, b) => distance(a) - distance(b));
    actions.goTo(run, eviction ? actions.evictionView(eviction) : job ? actions.jobView(run, job, at) : { at }, { scroll: !!job });
  }
}

// One scale for a queue in every run. Requests and caps far above what it holds would flatten the rest,
// so they are squeezed into the top third.
function scaleFor(runs, queue, resource) {
  const rows = runs.flatMap((run) => run.queues.get(queue)?.get(resource) ?? []);
  const most = (...columns) => rows.reduce((high, row) => Math.max(high, ...columns.map((column) => row[column] ?? 0)), 0) / scaleOf(resource);
  const [held, peak] = [most(2, 3, 4), most(1, 2, 3, 4, 5) || 1];
  const knee = held && peak > 2 * held ? held : peak;
  return { knee, peak, height: (amount) => (amount <= knee ? amount : knee * (1 + (amount - knee) / (peak - knee) / 2)) };
}

// Where there are more rows than pixels, each bucket's lowest, highest and last.
function thinned(rows, column) {
  const size = Math.ceil((3 * rows.length) / MOST_POINTS);
  if (size <= 3) return rows;
  const kept = [rows[0]];
  for (let start = 1; start < rows.length; start += size) {
    const bucket = rows.slice(start, start + size);
    const sorted = bucket.toSorted((a, b) => a[column] - b[column]);
    kept.push(...bucket.filter((row) => row === sorted[0] || row === sorted.at(-1) || row === bucket.at(-1)));
  }
  return kept;
}
