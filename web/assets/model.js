// The packed data as objects, and the questions that the page asks of it. Times are milliseconds since 1970.

const WAITS = new Set(["unadmitted", "waiting", "partial"]);
const KIND = /^(pods?|po|podgroups?|pg|vcjobs?|vj|jobs?|nodes?|queues?)(\.[a-z0-9.]+)?(\/|\s+)(?=\S)/;
const MOST_QUEUES = 4;
const SERIES = ["requested", "allocated", "deserved", "reported", "capability"];

const newJob = ([subject, label, queue, priority, spans = [], unplaced = []]) => ({
  subject, label, queue, priority,
  namespace: subject.split("/")[1],
  spans: spans.map(([state, start, end, explanation]) => ({ state, start, end, explanation })),
  evictions: [], gains: [], findings: [], pods: new Set(unplaced), nodes: new Set(),
});

function readRun(packed) {
  const jobs = packed.jobs.map(newJob);
  const nodes = new Map(packed.nodes.map(([name, conditions]) => [name, { name, conditions, stays: [] }]));
  for (const [pod, job, node, request, start, leaving, end] of packed.stays) {
    if (!nodes.has(node)) nodes.set(node, { name: node, conditions: [], stays: [] });
    nodes.get(node).stays.push({ pod, job: jobs[job], request: packed.requests[request], start, leaving, end });
    jobs[job]?.pods.add(pod);
    jobs[job]?.nodes.add(node);
  }
  const evictions = packed.evictions.map(([at, pod, uid, victim, preemptor, inferred, explanation], index) => (
    { index, at, pod, uid, victim: jobs[victim], preemptor: jobs[preemptor], inferred, explanation }
  ));
  for (const eviction of evictions) {
    eviction.victim?.evictions.push(eviction);
    eviction.preemptor?.gains.push(eviction);
  }
  const findings = packed.findings.map((each) => (
    { ...each, job: jobs[each.job], id: `${each.rule} ${each.subject} ${each.since}`, words: `${each.subject} ${each.rule}`.toLowerCase() }
  ));
  for (const finding of findings) finding.job?.findings.push(finding);
  const bySubject = new Map(jobs.map((job) => [job.subject, job]));
  const waits = packed.waits.map((wait) => {
    // A job that has neither a PodGroup nor a pod has no bar.
    const job = bySubject.get(wait.subject) ?? jobs[jobs.push(newJob([wait.subject, wait.label, wait.queue])) - 1];
    bySubject.set(wait.subject, job);
    return (job.wait = { ...wait, job });
  });
  const byName = new Map();
  for (const job of jobs) {
    for (const name of [job.label, job.subject.replace(/^\w+\//, ""), ...job.pods]) byName.set(name, job);
    job.words = [job.label, job.queue, job.priority, ...job.pods, ...job.nodes].join(" ").toLowerCase();
  }
  const queues = new Map(packed.queues.map(([name, series]) => [name, new Map(series)]));
  const changes = new Set(evictions.map((eviction) => eviction.at));
  for (const job of jobs) for (const span of job.spans) changes.add(span.start).add(span.end);
  const byUid = new Map(evictions.map((eviction) => [eviction.uid, eviction]));
  return { ...packed, jobs, bySubject, byName, byUid, nodes, evictions, findings, waits, queues, changes: [...changes].sort((a, b) => a - b) };
}

// Jobs that a finding or an eviction names, or that still wait, come first, in the same order in every run.
function putTheStoryFirst(runs) {
  const labels = (jobs) => new Set(jobs.filter(Boolean).map((job) => job.label));
  const flagged = labels(runs.flatMap((run) => run.findings.filter((each) => each.verdict !== "policy").map((each) => each.job)));
  const fought = labels(runs.flatMap((run) => run.evictions.flatMap((each) => [each.victim, each.preemptor])));
  const waiting = labels(runs.flatMap((run) => run.waits.map((wait) => wait.job)));
  const rank = ({ label }) => (flagged.has(label) || fought.has(label) ? 0 : waiting.has(label) ? 1 : 2);
  for (const run of runs) run.jobs.sort((a, b) => rank(a) - rank(b));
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

// Where a span is explained. A wait's last moments show the room that ended it.
const middleOf = (run, span) => (span.end >= run.end ? run.end : Math.floor((span.start + span.end) / 2));

// The words of a search, without a kind in front as kubectl and `why` write it.
function termsOf(search) {
  if (termsOf.search !== search) {
    const bare = search.trim().toLowerCase().replace(KIND, "");
    Object.assign(termsOf, { search, terms: bare.split(/\s+/) });
  }
  return termsOf.terms;
}

const hasTerms = (words, search) => termsOf(search).every((term) => words.includes(term));

// What to ask a server that knows more than the page draws. A PodGroup stands in for its job.
const subjectOf = (search) => [search.trim().toLowerCase().match(KIND)?.[1] ?? "podgroup", ...termsOf(search)].join("/");

function isNamed(job, search) {
  const name = `/${termsOf(search).join("/")}`;
  return [job.subject, job.label, ...job.pods].some((each) => `/${each.toLowerCase()}`.endsWith(name));
}

// A PodGroup's UID counts only in its whole name, since a few digits would match most of them.
function matches(job, view) {
  return (!view.queue || job.queue === view.queue)
    && (!view.namespace || job.namespace === view.namespace)
    && (hasTerms(job.words, view.search) || job.subject.toLowerCase().endsWith(`/${termsOf(view.search).join("/")}`));
}

// A search looks at the whole log, whatever the zoom.
function jobsInView(run, view) {
  const overlaps = (start, end) => end >= view.from && start <= view.to;
  return run.jobs.filter((job) => matches(job, view) && (
    view.search.trim() || job.subject === view.job
    || (job.spans.length ? overlaps(job.spans[0].start, job.spans.at(-1).end) : job.wait)
    || job.evictions.some((eviction) => overlaps(eviction.at, eviction.at))
    || job.findings.some((finding) => overlaps(finding.since, finding.until))
  ));
}

// The same queues for every run: if there are many, those that suffer or that findings and evictions name, or else the busiest.
function queuesInView(runs, view) {
  const ranks = new Map();
  for (const run of runs) {
    const flagged = new Set(run.findings.map((finding) => finding.job?.queue ?? finding.subject.replace(/^queue\//, "")));
    const fought = new Set(run.evictions.flatMap((eviction) => [eviction.victim?.queue, eviction.preemptor?.queue]));
    const harm = new Map(run.impact.map(({ queue }, place) => [queue, 1 + 1 / (place + 1)]));
    const wanted = new Set(run.jobs.filter((job) => matches(job, view)).map((job) => job.queue));
    for (const [name, series] of run.queues) {
      const peak = (series.get(view.resource) ?? []).reduce((most, row) => Math.max(most, row[1], row[4] ?? 0), 0);
      const isTotal = name === "root" && !flagged.has(name);
      const shown = view.queue ? name === view.queue : peak && (wanted.has(name) || !(view.search || view.namespace || isTotal));
      const rank = 4 * flagged.has(name) + (harm.get(name) ?? fought.has(name) + peak / (peak + 1e3) / 1e3);
      if (shown) ranks.set(name, Math.max(rank, ranks.get(name) ?? 0));
    }
  }
  const names = [...ranks.keys()].sort((a, b) => ranks.get(b) - ranks.get(a) || byName(a, b));
  const involved = names.filter((name) => ranks.get(name) >= 1);
  return { shown: (names.length > MOST_QUEUES && involved.length ? involved : names).slice(0, MOST_QUEUES), count: names.length };
}
