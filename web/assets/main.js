// The view, which the page's address holds, and everything that changes it.

const byId = (id) => document.getElementById(id);
const TIMES = ["at", "from", "to"];
const NUMBERS = ["run", "page", "eviction"];

class Page {
  constructor({ runs, resources, from, to }) {
    this.runs = runs.map(readRun);
    putTheStoryFirst(this.runs);
    const margin = Math.max((to - from) * 0.02, 500);
    this.whole = { from: Math.floor(from - margin), to: Math.ceil(to + margin) };
    this.defaults = { ...this.whole, at: to, run: 0, page: 0, job: "", eviction: -1, search: "", queue: "", namespace: "", resource: resources[0] };
    const distinct = (values) => [...new Set(values)].filter(Boolean).sort(byName);
    const jobs = this.runs.flatMap((run) => run.jobs);
    this.queueNames = distinct([...this.runs.flatMap((run) => [...run.queues.keys()]), ...jobs.map((job) => job.queue)]);
    const choices = { queue: this.queueNames, namespace: distinct(jobs.map((job) => job.namespace)), resource: resources };
    for (const [id, values] of Object.entries(choices)) for (const value of values) byId(id).append(element("option", { value }, value));
    byId("stage").classList.toggle("compared", runs.length > 1);
    this.charts = this.runs.map((run) => {
      const card = byId("run").content.firstElementChild.cloneNode(true);
      card.querySelector("h2").textContent = runs.length > 1 ? run.label : "Queues and jobs";
      byId("runs").append(card);
      return new Chart(run, card, this);
    });
    this.drawing = Promise.resolve();
    this.listen();
    if (location.hash) this.readAddress();
    else this.openOnTheStory();
  }

  get run() {
    return this.runs[this.view.run] ?? this.runs[0];
  }

  openOnTheStory() {
    this.view = { ...this.defaults };
    const finding = this.run.findings.find((each) => each.verdict !== "policy");
    if (this.runs.length > 1) this.show({});
    else if (finding) this.chooseFinding(this.run, finding);
    else if (this.run.evictions.length) this.chooseEviction(this.run, this.run.evictions[0]);
    else this.show({});
  }

  readAddress() {
    this.view = { ...this.defaults };
    const change = { follow: true };
    for (const [key, text] of new URLSearchParams(location.hash.slice(1))) {
      const value = TIMES.includes(key) ? Date.parse(text) : NUMBERS.includes(key) ? parseInt(text, 10) : text;
      if (Object.hasOwn(this.defaults, key) && !Number.isNaN(value)) change[key] = value;
    }
    this.show(change);
  }

  writeAddress() {
    const changed = Object.keys(this.defaults).filter((key) => key === "at" || this.view[key] !== this.defaults[key]);
    const address = `#${new URLSearchParams(changed.map((key) => [key, TIMES.includes(key) ? isoTime(this.view[key]) : this.view[key]]))}`;
    history.replaceState(null, "", address);
    Object.assign(byId("moment"), { href: address, textContent: `${isoTime(this.view.at).replace("T", " ").slice(0, -1)} UTC` });
  }

  show(change) {
    const view = (this.view = { ...this.view, follow: false, ...change });
    if (!(view.from < view.to)) Object.assign(view, this.whole);
    for (const id of ["search", "queue", "namespace", "resource"]) if (byId(id).value !== view[id]) byId(id).value = view[id];
    document.body.dataset.ready = "no";
    this.drawing = this.drawing.then(() => view === this.view && this.draw(view));
  }

  async draw(view) {
    const { from, to, page, search, queue, namespace, resource } = view;
    const picture = JSON.stringify([from, to, page, search, queue, namespace, resource, document.documentElement.dataset.theme, innerWidth]);
    const isOffPage = view.follow && this.charts.some((chart) => !chart.rows?.has(chart.run.bySubject.get(view.job)));
    if (picture !== this.picture || isOffPage) {
      this.picture = picture;
      const queues = queuesInView(this.runs, view);
      await Promise.all(this.charts.map((chart) => chart.draw(view, queues)));
      view.page = this.charts[this.runs.indexOf(this.run)].page;
    }
    for (const chart of this.charts) chart.drawCursor(view);
    byId("stage").classList.toggle("chosen", view.job !== "" || view.eviction >= 0);
    drawExplanation(this.run, view, this);
    drawNodes(this.run, view, this, this.queueNames, this.runs.length > 1);
    this.writeAddress();
    if (view === this.view) document.body.dataset.ready = "yes";
  }

  // One scale for a queue in every run. Requests and caps far above what it holds would flatten the rest.
  ceiling(queue) {
    const rows = this.runs.flatMap((run) => run.queues.get(queue)?.get(this.view.resource) ?? []);
    const peak = (...columns) => rows.reduce((most, row) => Math.max(most, ...columns.map((column) => row[column] ?? 0)), 0);
    const held = peak(2, 3, 4);
    return (held ? Math.max(held, Math.min(peak(1, 5), 2 * held)) : peak(1, 5) || 1) / scaleOf(this.view.resource);
  }

  // The window, moved only if it has to be.
  around(at) {
    const { from, to } = this.view;
    return at >= from && at <= to ? {} : { from: at - (to - from) / 2, to: at + (to - from) / 2 };
  }

  moveCursor(run, at, change = {}) {
    this.show({ run: this.runs.indexOf(run), at, eviction: -1, ...this.around(at), ...change });
  }

  chooseJob(run, job, at) {
    const span = longestWait(job) ?? job.spans[0];
    const moment = at ?? (span ? Math.floor((span.start + span.end) / 2) : job.findings[0]?.since ?? this.view.at);
    this.moveCursor(run, moment, { job: job.subject, follow: true });
  }

  chooseEviction(run, eviction) {
    this.moveCursor(run, eviction.at, { eviction: eviction.index, job: eviction.victim?.subject ?? "", follow: true });
  }

  chooseFinding(run, finding) {
    const queue = finding.subject.startsWith("queue/") ? finding.subject.slice(6) : "";
    const filters = { search: "", namespace: "", queue: this.queueNames.length > MOST_QUEUES ? queue : "" };
    const at = Math.floor((finding.since + finding.until) / 2);
    const eviction = finding.job?.evictions.findLast((each) => `pod/${each.pod}` === finding.subject && each.at <= finding.until);
    this.moveCursor(run, eviction?.at ?? at, { ...filters, job: finding.job?.subject ?? "", eviction: eviction?.index ?? -1, follow: true });
  }

  zoom(from, to) {
    if (to - from >= 20) this.show({ from: Math.max(from, this.whole.from), to: Math.min(to, this.whole.to), page: 0, follow: true });
  }

  zoomBy(factor) {
    const { from, to } = this.view;
    const at = Math.min(Math.max(this.view.at, from), to);
    this.zoom(Math.round(at - (at - from) * factor), Math.round(at + (to - at) * factor));
  }

  zoomOut() {
    this.zoom(this.whole.from, this.whole.to);
  }

  turnPage(chart, step) {
    this.show({ run: this.charts.indexOf(chart), page: chart.page + step });
  }

  stepCursor(step) {
    const { changes } = this.run;
    const at = changes[step > 0 ? lastAt(changes, this.view.at, Number) + 1 : lastAt(changes, this.view.at - 1, Number)];
    if (at !== undefined) this.moveCursor(this.run, at);
  }

  stepJob(step) {
    const jobs = jobsInView(this.run, this.view);
    const job = jobs[Math.max(0, jobs.indexOf(this.run.bySubject.get(this.view.job)) + step)];
    if (job) this.chooseJob(this.run, job);
  }

  stepEviction(step) {
    const { at, eviction } = this.view;
    const distance = (each) => (eviction < 0 ? each.at - at + step / 2 : each.index - eviction) * step;
    const ahead = this.run.evictions.filter((each) => distance(each) > 0 && (!each.victim || matches(each.victim, this.view)));
    if (ahead.length) this.chooseEviction(this.run, ahead.at(step > 0 ? 0 : -1));
  }

  listen() {
    for (const id of ["search", "queue", "namespace", "resource"]) byId(id).oninput = () => this.show({ [id]: byId(id).value, page: 0 });
    byId("zoom-in").onclick = () => this.zoomBy(0.5);
    byId("zoom-out").onclick = () => this.zoomBy(2);
    byId("zoom-all").onclick = () => this.zoomOut();
    byId("theme").onclick = () => {
      setTheme(document.documentElement.dataset.theme === "light");
      this.show({});
    };
    for (const link of document.querySelectorAll("[data-finding]")) {
      link.onclick = () => {
        const run = this.runs[link.dataset.run];
        this.chooseFinding(run, run.findings[link.dataset.finding]);
        byId("controls").scrollIntoView();
      };
    }
    const keys = new Map(Object.entries({
      ArrowLeft: () => this.stepCursor(-1), ArrowRight: () => this.stepCursor(1),
      j: () => this.stepJob(1), k: () => this.stepJob(-1), n: () => this.stepEviction(1), p: () => this.stepEviction(-1),
      "+": () => this.zoomBy(0.5), "=": () => this.zoomBy(0.5), "-": () => this.zoomBy(2), 0: () => this.zoomOut(),
      "/": () => byId("search").focus(),
      Escape: () => {
        document.activeElement.blur();
        this.show({ search: "", job: "", eviction: -1 });
      },
    }));
    addEventListener("keydown", (press) => {
      const isTyping = press.target.matches("input, select") && press.key !== "Escape";
      if (isTyping || press.ctrlKey || press.metaKey || press.altKey || !keys.has(press.key)) return;
      press.preventDefault();
      keys.get(press.key)();
    });
    addEventListener("hashchange", () => this.readAddress());
    addEventListener("resize", () => this.show({}));
  }
}

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
}

async function start() {
  setTheme(matchMedia("(prefers-color-scheme: dark)").matches);
  const [library, data] = await Promise.all([unpack("library"), unpack("data")]);
  const src = URL.createObjectURL(new Blob([library], { type: "text/javascript;charset=utf-8" }));
  await new Promise((onload, onerror) => document.head.append(element("script", { src, onload, onerror })));
  new Page(JSON.parse(data));
}

start();
