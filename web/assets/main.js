// The view, which the page's address holds, and everything that changes it.

const TIMES = ["at", "from", "to"];
const NUMBERS = ["run", "page"];
const FIELDS = ["search", "queue", "namespace", "resource"];
const WIDEST_WITHOUT_SIDE = 1100;

class Page {
  drawing = Promise.resolve();

  constructor(source) {
    this.source = source;
  }

  get run() {
    return this.runs[this.view.run] ?? this.runs[0];
  }

  // Without room at the side, the story lies over the foot of the window.
  get hasSheet() {
    return this.runs.length > 1 || innerWidth <= WIDEST_WITHOUT_SIDE;
  }

  // Again whenever the log has grown. What the reader left at its default, such as a cursor at the end, moves along.
  load({ runs, resources, from, to, subtitle }) {
    const before = this.defaults;
    this.runs = runs.map((run, index) => ({ ...readRun(run), index, isLive: this.source.isLive }));
    putTheStoryFirst(this.runs);
    const margin = Math.max((to - from) * 0.02, 500);
    this.whole = { from: Math.floor(from - margin), to: Math.ceil(to + margin) };
    this.defaults = { ...this.whole, at: to, run: 0, page: 0, job: "", eviction: "", search: "", queue: "", namespace: "", resource: resources[0], by: "queue" };
    this.picture = null;
    byId("subtitle").textContent = subtitle;
    this.offerChoices(resources);
    if (before) return this.show(Object.fromEntries(Object.entries(this.defaults).filter(([key]) => this.view[key] === before[key])));
    const copy = (id) => byId(`${id}s`).appendChild(byId(id).content.firstElementChild.cloneNode(true));
    this.cards = this.runs.map(() => ({ overview: copy("overview"), chart: new Chart(copy("run"), this), usage: copy("usage") }));
    for (const [index, { usage }] of this.cards.entries()) {
      usage.querySelector("h2").append(runs.length > 1 ? `: ${runs[index].label}` : "");
      Object.assign(usage, { open: runs.length === 1 && !this.source.isLive, ontoggle: () => this.show({}) });
    }
    byId("stage").hidden = false;
    this.listen();
    this.readAddress();
  }

  offerChoices(resources) {
    const distinct = (values) => [...new Set(values)].filter(Boolean).sort(byName);
    const jobs = this.runs.flatMap((run) => run.jobs);
    this.queueNames = distinct([...this.runs.flatMap((run) => [...run.queues.keys()]), ...jobs.map((job) => job.queue)]);
    const choices = { queue: this.queueNames, namespace: distinct(jobs.map((job) => job.namespace)), resource: resources };
    for (const [id, values] of Object.entries(choices)) {
      refill(byId(id), id !== "resource" && element("option", { value: "" }, `All ${id}s`), values.map((value) => element("option", { value }, id === "resource" && value === "nvidia.com/gpu" ? "GPUs" : value)));
    }
  }

  showStatus(text, tone) {
    refill(byId("status"), element("span", { style: `color: var(--${tone})` }, `● ${text}`));
  }

  // What the side shows until the reader chooses.
  firstStory() {
    const { run } = this;
    const finding = run.findings.find((each) => each.verdict !== "policy" && each.job);
    if (run.waits.length) return this.jobView(run, run.waits[0].job);
    return finding ? this.findingView(run, finding) : run.evictions.length ? this.evictionView(run.evictions[0]) : {};
  }

  readAddress() {
    const given = {};
    for (const [key, text] of new URLSearchParams(location.hash.slice(1))) {
      const value = TIMES.includes(key) ? Date.parse(text) : NUMBERS.includes(key) ? parseInt(text, 10) : text;
      if (Object.hasOwn(this.defaults, key) && !Number.isNaN(value)) given[key] = value;
    }
    const isFirst = !this.view;
    this.view = { ...this.defaults, ...given };
    if (!location.hash && !this.hasSheet) Object.assign(this.view, this.firstStory());
    if (this.view.by !== "namespace") this.view.by = "queue";
    this.addressed = this.view;
    this.show({}, { turn: !("page" in given), scroll: isFirst && "job" in given });
  }

  addressOf(view, ...always) {
    const keys = Object.keys(this.defaults).filter((key) => always.includes(key) || view[key] !== this.defaults[key] || (key === "page" && view.job));
    return `#${new URLSearchParams(keys.map((key) => [key, TIMES.includes(key) ? isoTime(view[key]) : view[key]]))}`;
  }

  // Back undoes a choice, a zoom or a search, but not each move of the cursor or each letter.
  writeAddress(view, isChoice) {
    const step = (each) => JSON.stringify({ ...each, at: 0, search: each.search !== "", page: each.search ? 0 : each.page });
    const address = this.addressOf(view).replace(/^#$/, "#run=0");
    if (isChoice && step(view) !== step(this.addressed)) history.pushState(null, "", address);
    else if (isChoice || (location.hash && location.hash !== address)) history.replaceState(null, "", address);
    this.addressed = view;
    Object.assign(byId("moment"), { href: this.addressOf(view, "at"), textContent: `${isoTime(view.at).replace("T", " ").slice(0, -1)} UTC` });
  }

  // turn: to the page that has the chosen job. scroll: bring its row into the window.
  show(change, wishes = {}) {
    const view = (this.view = { ...this.view, ...change });
    if (!(view.from < view.to)) Object.assign(view, this.whole);
    for (const id of FIELDS) if (byId(id).value !== view[id]) byId(id).value = view[id];
    this.wishes = { ...this.wishes, ...wishes };
    document.body.dataset.ready = "no";
    this.drawing = this.drawing.then(() => view === this.view && this.draw(view)).catch(reportError);
  }

  choose(change, wishes = {}) {
    this.show(change, { ...wishes, isChoice: true });
  }

  async draw(view) {
    const { wishes, runs } = this;
    this.wishes = {};
    document.body.classList.toggle("sheet", this.hasSheet);
    document.body.classList.toggle("chosen", view.job !== "" || view.eviction !== "");
    const { from, to, search, queue, namespace, resource } = view;
    const picture = () => JSON.stringify([from, to, view.page, search, queue, namespace, resource, document.documentElement.dataset.theme, innerWidth]);
    const isOffPage = wishes.turn && view.job && this.cards.some(({ chart }) => !chart.rowOf(view.job));
    if (picture() !== this.picture || isOffPage) {
      for (const run of runs) drawOverview(run, view, this.cards[run.index].overview, runs.length > 1);
      drawMatches(this.run, view);
      const queues = queuesInView(runs, view);
      await Promise.all(runs.map((run) => this.cards[run.index].chart.draw(run, view, queues, wishes.turn)));
      if (view !== this.view) return Object.assign(this, { picture: null, wishes: { ...wishes, ...this.wishes } });
      view.page = this.cards[this.run.index].chart.page;
      this.picture = picture();
    }
    for (const run of runs) {
      this.cards[run.index].chart.drawCursor(view);
      drawUsage(run, view, this.cards[run.index].usage, this.source);
    }
    drawStory(this.run, view, this.source);
    drawNodes(this.run, view, this.queueNames, runs.length > 1);
    this.writeAddress(view, wishes.isChoice);
    this.keepClear(view, wishes);
    document.body.dataset.ready = document.querySelector(".pending") ? "no" : "yes";
  }

  // Tells the style how much of the window the controls and the story cover.
  keepClear(view, { scroll, origin }) {
    const covered = (id, position) => `${getComputedStyle(byId(id)).position === position ? byId(id).offsetHeight : 0}px`;
    document.documentElement.style.cssText = `--controls: ${covered("controls", "sticky")}; --sheet: ${covered("explanation", "fixed")}`;
    const { chart } = this.cards[this.run.index];
    if (scroll) chart.scrollTo(view.job);
    else if (this.hasSheet) origin?.scrollIntoView({ block: "nearest" });
  }

  jobView(run, job, moment) {
    if (moment !== undefined) return { at: moment, job: job.subject, eviction: "" };
    if (!job.wait && job.evictions.length) return this.evictionView(job.evictions.at(-1));
    const span = longestWait(job) ?? job.spans[0];
    return this.jobView(run, job, job.wait ? run.end : span ? middleOf(run, span) : job.findings[0]?.since ?? this.view.at);
  }

  evictionView(eviction) {
    return { at: eviction.at, job: eviction.victim?.subject ?? "", eviction: eviction.uid };
  }

  findingView(run, finding) {
    const eviction = finding.job?.evictions.findLast((each) => `pod/${each.pod}` === finding.subject && each.at <= finding.until);
    return eviction ? this.evictionView(eviction) : { at: Math.floor((finding.since + finding.until) / 2), job: finding.job?.subject ?? "", eviction: "" };
  }

  // The window moves, and the filters go, only if they would hide it.
  goTo(run, change, wishes = {}) {
    const { from, to } = this.view;
    const [job, half] = [run.bySubject.get(change.job), Math.round((to - from) / 2)];
    const window = change.at >= from && change.at <= to ? {} : { from: change.at - half, to: change.at + half };
    const filters = job && !matches(job, this.view) ? { search: "", queue: "", namespace: "" } : {};
    this.choose({ run: run.index, eviction: "", ...window, ...filters, ...change }, { turn: !!job, ...wishes });
  }

  // A link in the chart or the story moves the chart; one at the top of the page leaves the reader there.
  follow(origin) {
    const [index, kind, name, detail] = JSON.parse(origin.dataset.key);
    const run = this.runs[index];
    const isOnChart = byId("runs").getBoundingClientRect().top < innerHeight / 2 && !origin.closest(".overview, #controls");
    const wishes = isOnChart ? { scroll: true } : origin.closest("#explanation") ? {} : { origin };
    const showQueue = (queue, change) => this.choose({ run: index, search: "", namespace: "", queue, page: 0, job: "", eviction: "", ...change }, { scroll: true });
    if (kind === "job") this.goTo(run, this.jobView(run, run.bySubject.get(name), detail), wishes);
    else if (kind === "eviction") this.goTo(run, this.evictionView(run.byUid.get(name)), wishes);
    else if (kind === "queue") showQueue(name);
    else if (kind === "ask") this.choose({ job: subjectOf(this.view.search), eviction: "", at: this.defaults.at });
    else if (kind === "by") this.choose({ by: name });
    else if (kind === "wish") {
      this.source.wish(name, detail);
      this.show({});
    } else {
      const finding = run.findings.find((each) => each.id === name);
      const change = this.findingView(run, finding);
      if (finding.subject.startsWith("queue/")) showQueue(finding.subject.slice(6), { ...this.whole, ...change });
      else this.goTo(run, change, { scroll: true });
    }
  }

  zoom(from, to) {
    if (to - from >= 20) this.choose({ from: Math.max(from, this.whole.from), to: Math.min(to, this.whole.to), page: 0 }, { turn: true });
  }

  zoomBy(factor) {
    const { from, to } = this.view;
    const at = Math.min(Math.max(this.view.at, from), to);
    this.zoom(Math.round(at - (at - from) * factor), Math.round(at + (to - at) * factor));
  }

  zoomOut() {
    this.zoom(this.whole.from, this.whole.to);
  }

  stepCursor(step) {
    const { changes } = this.run;
    const at = changes[step > 0 ? lastAt(changes, this.view.at, Number) + 1 : lastAt(changes, this.view.at - 1, Number)];
    if (at !== undefined) this.goTo(this.run, { at });
  }

  stepJob(step) {
    const jobs = jobsInView(this.run, this.view);
    const place = jobs.indexOf(this.run.bySubject.get(this.view.job));
    const job = jobs[place < 0 ? this.view.page * JOBS_ON_A_PAGE : Math.max(0, place + step)];
    if (job) this.goTo(this.run, this.jobView(this.run, job), { scroll: true });
  }

  stepEviction(step) {
    const [{ at }, chosen] = [this.view, this.run.byUid.get(this.view.eviction)];
    const distance = (each) => (chosen ? each.index - chosen.index : each.at - at + step / 2) * step;
    const shown = this.run.evictions.filter((each) => !each.victim || matches(each.victim, this.view));
    const ahead = shown.filter((each) => distance(each) > 0);
    const next = (ahead.length || chosen ? ahead : shown).at(step > 0 ? 0 : -1);
    if (next) this.goTo(this.run, this.evictionView(next), { scroll: true });
  }

  chooseMatch() {
    const found = jobsInView(this.run, this.view);
    const exact = found.filter((job) => isNamed(job, this.view.search));
    const job = [found, exact].find((jobs) => jobs.length === 1)?.[0];
    if (!job) return byId("matches").querySelector("button")?.[found.length ? "focus" : "click"]();
    byId("search").blur();
    this.goTo(this.run, this.jobView(this.run, job), { scroll: true });
  }

  listen() {
    for (const id of FIELDS) byId(id).oninput = () => this.choose({ [id]: byId(id).value, page: 0 });
    byId("search").onkeydown = (press) => {
      if (press.key !== "Enter") return;
      press.preventDefault();
      this.drawing.then(() => this.chooseMatch());
    };
    byId("close").onclick = () => this.choose({ job: "", eviction: "" });
    byId("locate").onclick = () => this.show({}, { turn: true, scroll: true });
    byId("to-end").onclick = () => this.goTo(this.run, { at: this.defaults.at });
    byId("to-end").textContent = this.source.isLive ? "Now" : "End";
    byId("theme").onclick = () => {
      setTheme(document.documentElement.dataset.theme === "light");
      this.show({});
    };
    const keys = new Map(Object.entries({
      ArrowLeft: () => this.stepCursor(-1), ArrowRight: () => this.stepCursor(1),
      j: () => this.stepJob(1), k: () => this.stepJob(-1), n: () => this.stepEviction(1), p: () => this.stepEviction(-1),
      "+": () => this.zoomBy(0.5), "=": () => this.zoomBy(0.5), "-": () => this.zoomBy(2), 0: () => this.zoomOut(),
      "/": () => {
        byId("search").focus();
        byId("search").select();
      },
      s: () => byId("explanation").focus({ preventScroll: true }),
      Escape: () => {
        document.activeElement.blur();
        this.choose({ search: "", job: "", eviction: "" });
      },
    }));
    addEventListener("keydown", (press) => {
      const isTyping = press.target.matches("input, select, .table") && press.key !== "Escape";
      if (isTyping || press.ctrlKey || press.metaKey || press.altKey || !keys.has(press.key)) return;
      press.preventDefault();
      keys.get(press.key)();
    });
    addEventListener("click", ({ target }) => target.closest("button[data-key]") && this.follow(target.closest("button")));
    addEventListener("hashchange", () => this.readAddress());
    addEventListener("resize", () => this.show({}));
  }
}

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
}

async function start() {
  setTheme(matchMedia("(prefers-color-scheme: dark)").matches);
  const src = URL.createObjectURL(new Blob([await unpack("library")], { type: "text/javascript;charset=utf-8" }));
  await new Promise((onload, onerror) => document.head.append(element("script", { src, onload, onerror })));
  const source = byId("data") ? new Embedded() : new Served();
  await source.follow(new Page(source));
}

start();
