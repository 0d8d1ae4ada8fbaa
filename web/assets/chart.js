// One run's queues and jobs on one time axis.

const [JOBS_ON_A_PAGE, MOST_POINTS, MOST_MARKS] = [60, 1500, 400];
const [LABELS, AXIS_ROOM, RIGHT, TOP, BOTTOM, GAP] = [190, 34, 14, 40, 8, 14];
const STATE_WORDS = { unadmitted: "not admitted", waiting: "waiting", partial: "running, some pods wait", running: "running", unknown: "unknown" };

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
// Plotly reads a time without a zone as it is, and labels as a little HTML.
const plotTime = (time) => isoTime(time).slice(0, -1);
const plotText = (text) => text.replace(/[&<>]/g, (char) => `&#${char.charCodeAt(0)};`);
const fromPlotTime = (text) => Date.parse(`${`${text}`.replace(" ", "T")}${"0000-01-01T00:00:00".slice(`${text}`.length)}Z`);

class Chart {
  constructor(run, card, actions) {
    Object.assign(this, { run, card, actions, plot: card.querySelector(".chart") });
    card.querySelector(".earlier").onclick = () => actions.turnPage(this, -1);
    card.querySelector(".later").onclick = () => actions.turnPage(this, 1);
    // Plotly covers the page during a drag, so a click is a press and a release in one place.
    this.plot.addEventListener("pointerdown", (press) => addEventListener("pointerup", (release) => {
      if (press.button === 0 && Math.hypot(release.clientX - press.clientX, release.clientY - press.clientY) < 4) this.click(press);
    }, { once: true, capture: true }), true);
  }

  async draw(view, queues) {
    const all = jobsInView(this.run, view);
    const chosen = view.follow ? all.indexOf(this.run.bySubject.get(view.job)) : -1;
    const lastPage = Math.max(0, Math.ceil(all.length / JOBS_ON_A_PAGE) - 1);
    this.page = Math.max(0, Math.min(chosen < 0 ? view.page : Math.floor(chosen / JOBS_ON_A_PAGE), lastPage));
    const first = this.page * JOBS_ON_A_PAGE;
    Object.assign(this, { view, queues: queues.shown, jobs: all.slice(first, first + JOBS_ON_A_PAGE) });
    this.rows = new Map(this.jobs.map((job, row) => [job, row]));
    this.rowHeight = this.jobs.length > 30 ? 16 : this.jobs.length > 12 ? 22 : 36;
    this.queueHeight = this.queues.length > 2 ? 78 : 130;
    this.jobsTop = TOP + this.queues.length * (this.queueHeight + GAP);
    this.height = this.jobsTop + Math.max(this.jobs.length, 1) * this.rowHeight + BOTTOM;
    this.left = Math.min(LABELS, Math.round(this.plot.clientWidth * 0.26)) + AXIS_ROOM;
    this.describePage(first, all.length, lastPage, queues.count);

    const traces = [...this.queues.flatMap((queue, index) => this.queueTraces(queue, `y${index + 2}`)), ...this.barTraces(), ...this.markTraces()];
    const isNew = !this.plot.on;
    await Plotly.react(this.plot, traces, this.layout(), { displayModeBar: false, doubleClick: false, showTips: false });
    if (isNew) {
      this.plot.on("plotly_relayout", (change) => {
        if ("xaxis.range[0]" in change || "xaxis.range[1]" in change) this.actions.zoom(...this.plot.layout.xaxis.range.map(fromPlotTime));
      });
      this.plot.on("plotly_doubleclick", () => this.actions.zoomOut());
    }
    this.drawLabels();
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
      showlegend: false, barmode: "overlay", hovermode: "closest", hoverdistance: 8,
      xaxis: { ...grid, type: "date", range: [this.view.from, this.view.to].map(plotTime), side: "top", anchor: "free", position: 1, tickangle: 0 },
      yaxis: { visible: false, fixedrange: true, domain: [0, fraction(this.jobsTop)], range: [Math.max(this.jobs.length, 1) - 0.5, -0.5] },
    };
    this.queues.forEach((queue, index) => {
      const top = TOP + index * (this.queueHeight + GAP);
      const range = [0, 1.08 * this.actions.ceiling(queue)];
      layout[`yaxis${index + 2}`] = { ...grid, fixedrange: true, nticks: 4, range, domain: [fraction(top + this.queueHeight), fraction(top + 4)] };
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
      return {
        type: "scatter", mode: "lines", yaxis, name,
        x: points.map((row) => plotTime(row[0])), y: points.map((row) => (row[index + 1] == null ? null : row[index + 1] / scaleOf(resource))),
        line: { shape: "hv", color: colour(name), dash: lines[name][0], width: lines[name][1] },
        ...(name === "allocated" && { fill: "tozeroy", fillcolor: `${colour(name)}30` }),
        hovertemplate: `${name}: %{y:,.4~g}<extra></extra>`,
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
    this.queueLabels = this.queues.map((queue, index) => place(element("div", { className: "queue" }), TOP + index * (this.queueHeight + GAP), this.queueHeight, 15));
    const jobLabels = this.jobs.map((job, row) => {
      const facts = [job.queue, job.priority].filter(Boolean).join(" · ");
      const className = job.findings.some((finding) => finding.verdict !== "policy") ? "link flagged" : "link";
      const label = element("button", { className, title: `${job.subject}\n${facts}`, onclick: () => this.actions.chooseJob(this.run, job) }, job.label, element("small", {}, ` ${facts}`));
      return place(label, this.jobsTop + row * this.rowHeight, this.rowHeight);
    });
    const labels = this.card.querySelector(".labels");
    const focused = labels.contains(document.activeElement) && document.activeElement.title;
    labels.replaceChildren(...this.queueLabels, ...jobLabels);
    jobLabels.find((label) => label.title === focused)?.focus({ preventScroll: true });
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
      const [, , allocated, deserved, reported, capability] = series[lastAt(series, at)] ?? [0, 0, 0];
      const others = Object.entries({ deserved, reported, capability }).filter(([, amount]) => amount != null);
      const lines = [`queue ${queue}`, `${figure(allocated, resource)} ${unitOf(resource)} allocated`, ...others.map(([name, amount]) => `${figure(amount, resource)} ${name}`)];
      this.queueLabels[index].textContent = (at > this.run.end ? [lines[0], "after the log's end"] : lines).join("\n");
    });
  }

  pixelsPerMillisecond() {
    return (this.plot.clientWidth - this.left - RIGHT) / (this.view.to - this.view.from);
  }

  xOf(time) {
    return this.left + (time - this.view.from) * this.pixelsPerMillisecond();
  }

  click({ clientX, clientY }) {
    const box = this.plot.getBoundingClientRect();
    const [x, y] = [clientX - box.left, clientY - box.top];
    if (x < this.left) return;
    const at = Math.round(this.view.from + (x - this.left) / this.pixelsPerMillisecond());
    const job = this.jobs[Math.floor((y - this.jobsTop) / this.rowHeight)];
    const distance = (eviction) => Math.abs(this.xOf(eviction.at) - x);
    const [eviction] = this.marks.filter((each) => each.victim === job && distance(each) <= 7).sort((a, b) => distance(a) - distance(b));
    if (eviction) this.actions.chooseEviction(this.run, eviction);
    else if (job) this.actions.chooseJob(this.run, job, at);
    else this.actions.moveCursor(this.run, at);
  }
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
