// The packed data as objects, and the questions that the page asks of it. Times are milliseconds since 1970.

const WAITS = new Set(["unadmitted", "waiting", "partial"]);
const MOST_QUEUES = 4;
const SERIES = ["requested", "allocated", "deserved", "reported", "capability"];

async function unpack(id) {
  const bytes = Uint8Array.from(atob(document.getElementById(id).textContent), (char) => char.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

function readRun(packed) {
  const jobs = packed.jobs.map(([subject, label, queue, priority, spans]) => ({
    subject, label, queue, priority,
    namespace: subject.split("/")[1],
    spans: spans.map(([state, start, end, explanation]) => ({ state, start, end, explanation })),
    evictions: [], findings: [], words: `${subject} ${queue ?? ""} ${priority ?? ""}`,
  }));
  const nodes = new Map(packed.nodes.map(([name, conditions]) => [name, { name, conditions, stays: [] }]));
  for (const [pod, job, node, request, start, leaving, end] of packed.stays) {
    if (!nodes.has(node)) nodes.set(node, { name: node, conditions: [], stays: [] });
    nodes.get(node).stays.push({ pod, job: jobs[job], request: packed.requests[request], start, leaving, end });
    if (jobs[job]) jobs[job].words += ` ${pod} ${node}`;
  }
  const evictions = packed.evictions.map(([at, pod, uid, victim, preemptor, inferred, explanation], index) => (
    { index, at, pod, uid, victim: jobs[victim], preemptor: jobs[preemptor], inferred, explanation }
  ));
  for (const eviction of evictions) eviction.victim?.evictions.push(eviction);
  const bySubject = new Map(jobs.map((job) => [job.subject, job]));
  const findings = packed.findings.map(([subject, job, verdict, rule, summary, since, until]) => (
    { subject, job: jobs[job], verdict, rule, summary, since, until }
  ));
  for (const finding of findings) finding.job?.findings.push(finding);
  for (const job of jobs) job.words = job.words.toLowerCase();
  const queues = new Map(packed.queues.map(([name, series]) => [name, new Map(series)]));
  const changes = new Set(evictions.map((eviction) => eviction.at));
  for (const job of jobs) for (const span of job.spans) changes.add(span.start).add(span.end);
  return { ...packed, jobs, bySubject, nodes, evictions, findings, queues, changes: [...changes].sort((a, b) => a - b) };
}

// Jobs that a finding or an eviction names come first, in the same order in every run.
function putTheStoryFirst(runs) {
  const labels = (jobs) => new Set(jobs.filter(Boolean).map((job) => job.label));
  const flagged = labels(runs.flatMap((run) => run.findings.filter((each) => each.verdict !== "policy").map((each) => each.job)));
  const fought = labels(runs.flatMap((run) => run.evictions.flatMap((each) => [each.victim, each.preemptor])));
  const isMinor = (job) => !flagged.has(job.label) && !fought.has(job.label);
  for (const run of runs) run.jobs.sort((a, b) => isMinor(a) - isMinor(b));
}

const byName = new Intl.Collator("en", { numeric: true }).compare;

// The index of the last row whose first value is at most `time`, or -1.
function lastAt(rows, time, key = (row) => row[0]) {
  let [low, high] = [0, rows.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (key(rows[middle]) <= time) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

function spanAt(job, time) {
  return job.spans[lastAt(job.spans, time, (span) => span.start)];
}

function longestWait(job) {
  const waits = job.spans.filter((span) => WAITS.has(span.state));
  return waits.reduce((longest, span) => (span.end - span.start > longest.end - longest.start ? span : longest), waits[0]);
}

function matches(job, view) {
  return (!view.queue || job.queue === view.queue)
    && (!view.namespace || job.namespace === view.namespace)
    && job.words.includes(view.search.toLowerCase());
}

function jobsInView(run, view) {
  const overlaps = (start, end) => end >= view.from && start <= view.to;
  return run.jobs.filter((job) => matches(job, view) && (
    (job.spans.length && overlaps(job.spans[0].start, job.spans.at(-1).end))
    || job.evictions.some((eviction) => overlaps(eviction.at, eviction.at))
    || job.findings.some((finding) => overlaps(finding.since, finding.until))
  ));
}

// The same queues for every run: if there are many, those that findings and evictions name, or else the busiest.
function queuesInView(runs, view) {
  const ranks = new Map();
  for (const run of runs) {
    const flagged = new Set(run.findings.map((finding) => finding.job?.queue ?? finding.subject.replace(/^queue\//, "")));
    const fought = new Set(run.evictions.flatMap((eviction) => [eviction.victim?.queue, eviction.preemptor?.queue]));
    const wanted = new Set(run.jobs.filter((job) => matches(job, view)).map((job) => job.queue));
    for (const [name, series] of run.queues) {
      const peak = (series.get(view.resource) ?? []).reduce((most, row) => Math.max(most, row[1], row[4] ?? 0), 0);
      const shown = view.queue ? name === view.queue : peak && (wanted.has(name) || !(view.search || view.namespace));
      const rank = 2 * flagged.has(name) + fought.has(name) + peak / (peak + 1e3);
      if (shown) ranks.set(name, Math.max(rank, ranks.get(name) ?? 0));
    }
  }
  const names = [...ranks.keys()].sort((a, b) => ranks.get(b) - ranks.get(a) || byName(a, b));
  const involved = names.filter((name) => ranks.get(name) >= 1);
  return { shown: (names.length > MOST_QUEUES && involved.length ? involved : names).slice(0, MOST_QUEUES), count: names.length };
}

const isBytes = (resource) => /^(memory|ephemeral-storage|hugepages-)/.test(resource);
const scaleOf = (resource) => (resource === "cpu" ? 1000 : isBytes(resource) ? 2 ** 30 : 1);
const unitOf = (resource) => (resource === "cpu" ? "CPUs" : isBytes(resource) ? "GiB" : resource.endsWith("/gpu") ? "GPUs" : resource);
const figure = (amount, resource) => (amount == null ? "?" : (amount / scaleOf(resource)).toLocaleString("en", { maximumFractionDigits: 2 }));
const isoTime = (time) => new Date(time).toISOString();

function duration(milliseconds) {
  const units = [[864e5, "d"], [36e5, "h"], [6e4, "min"], [1e3, "s"]];
  const [size, unit] = units.find(([each]) => milliseconds >= 2 * each) ?? units.at(-1);
  return `${+(milliseconds / size).toFixed(1)} ${unit}`;
}

// Names from logs only ever become text nodes.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child != null && child !== false));
  return made;
}
