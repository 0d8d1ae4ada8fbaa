// The explanation and the node occupancy beside the chart.

const [MOST_NODES, MOST_SLOTS] = [48, 64];
const QUEUE_COLOURS = ["#4e79a7", "#f28e2b", "#59a14f", "#b07aa1", "#76b7b2", "#edc948", "#e15759", "#9c755f"];

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\"'\"'")}'`);

function whyCommand(run, ...words) {
  const command = ["lahar", "why", ...words, ...(run.log ? ["--log", run.log] : [])];
  return element("p", { className: "faint" }, element("code", {}, command.map(quoted).join(" ")));
}

function account([headline, ...statements]) {
  const note = ([, basis, sources]) => element("small", { title: sources.join("\n") }, ` ${[basis, ...sources.slice(0, 2)].join(", ")}`);
  const item = (statement) => element("li", {}, statement[0], note(statement),
    statement[3].length > 0 && element("ul", {}, ...statement[3].map((detail) => element("li", {}, detail))));
  return [element("h3", {}, headline[0], note(headline)), element("ul", {}, ...statements.map(item))];
}

function explained(run, index) {
  return index == null
    ? [element("p", {}, "This page holds no explanation of it. This command gives one:")]
    : account(run.explanations[index]);
}

function explainEviction(run, eviction, actions) {
  const together = eviction.victim?.evictions.filter((other) => other !== eviction && Math.abs(other.at - eviction.at) < 1000) ?? [];
  const link = (other) => element("button", { className: "link", onclick: () => actions.chooseEviction(run, other) }, other.pod);
  return [
    element("h2", {}, `Why ${eviction.pod} was evicted`),
    ...explained(run, eviction.explanation),
    together.length > 0 && element("p", {}, "Under the same mark: ", ...together.flatMap((other) => [link(other), " "])),
    whyCommand(run, "pod", eviction.pod, "--uid", eviction.uid),
  ];
}

function explainJob(run, job, at) {
  const span = spanAt(job, at);
  const lasts = span && at <= span.end;
  const state = lasts ? `${STATE_WORDS[span.state]}, from ${isoTime(span.start).slice(11, 19)} for ${duration(span.end - span.start)}` : "no pod waiting or running";
  const [explanation, moment] = (lasts && span.explanation) || [null, isoTime(at)];
  return [
    element("h2", {}, `${job.label}: ${state}`),
    ...job.findings.map((finding) => element("p", { className: `finding ${finding.verdict}` }, element("span", { className: "verdict" }, finding.verdict), ` ${finding.summary}`)),
    explanation != null && element("p", { className: "faint" }, `As it stood at ${moment.slice(11, 19)}:`),
    ...(lasts && WAITS.has(span.state) ? explained(run, explanation) : []),
    whyCommand(run, job.subject, "--at", moment),
  ];
}

function drawExplanation(run, view, actions) {
  const [eviction, job] = [run.evictions[view.eviction], run.bySubject.get(view.job)];
  const parts = eviction ? explainEviction(run, eviction, actions) : job ? explainJob(run, job, view.at)
    : [element("h2", {}, "Why?"), element("p", { className: "faint" }, "Click an eviction (✕) or a wait for its explanation.")];
  document.getElementById("explanation").replaceChildren(...parts.filter(Boolean));
}

function occupancy(node, { at, resource }) {
  const [, allocatable, trouble] = node.conditions[lastAt(node.conditions, at)] ?? [];
  const stays = node.stays.slice(0, lastAt(node.stays, at, (stay) => stay.start) + 1).filter((stay) => stay.end == null || stay.end > at);
  const used = stays.some((stay) => !stay.request) ? null : stays.reduce((sum, stay) => sum + (stay.request[resource] ?? 0), 0);
  const exists = stays.length > 0 || (trouble !== undefined && trouble !== "removed");
  return { name: node.name, stays, used, trouble, exists, size: allocatable ? allocatable[resource] ?? 0 : null };
}

function drawNodes(run, view, actions, queueNames, showsLabel) {
  const { at, resource } = view;
  const search = view.search.toLowerCase();
  const holds = (node, test) => node.stays.some((stay) => stay.job && test(stay.job));
  const nodes = [...run.nodes.values()].map((node) => occupancy(node, view))
    .filter((node) => at <= run.end && node.exists && (node.name.toLowerCase().includes(search) || holds(node, (job) => job.words.includes(search))));
  nodes.sort((a, b) => byName(a.name, b.name));
  if (nodes.length > MOST_NODES) {
    const interest = (node) => 4 * holds(node, (job) => job.subject === view.job) + 2 * !!node.trouble + Math.min(node.used / (node.size || 1), 1);
    for (const node of nodes) node.interest = interest(node);
    nodes.sort((a, b) => b.interest - a.interest);
  }
  const queueColour = (queue) => (queue == null ? colour("unadmitted") : QUEUE_COLOURS[queueNames.indexOf(queue) % QUEUE_COLOURS.length]);
  const queues = new Set();
  const slot = (stay, whole) => {
    const isLeaving = stay.leaving != null && stay.leaving <= at;
    const title = `${stay.pod}${stay.job?.queue ? ` (queue ${stay.job.queue})` : ""}: ${figure(stay.request[resource], resource)} ${unitOf(resource)}${isLeaving ? ", terminating" : ""}`;
    const className = `${isLeaving ? "leaving" : ""} ${stay.job && stay.job.subject === view.job ? "chosen" : ""}`;
    const made = element("button", { title, className, tabIndex: -1, onclick: () => stay.job && actions.chooseJob(run, stay.job, at) });
    made.style.cssText = `--key: ${queueColour(stay.job?.queue)}; width: ${(100 * stay.request[resource]) / whole}%`;
    queues.add(stay.job?.queue ?? null);
    return made;
  };
  const rows = nodes.slice(0, MOST_NODES).map((node) => {
    const stays = node.stays.filter((stay) => stay.request?.[resource]).slice(0, MOST_SLOTS);
    const trouble = node.trouble || (node.size != null && node.used > node.size ? "over-committed" : "");
    return element("div", { className: "node" },
      element("span", { title: node.name }, node.name),
      element("span", { className: "slots" }, ...stays.map((stay) => slot(stay, Math.max(node.size, node.used) || stay.request[resource]))),
      element("span", {}, `${figure(node.used, resource)} of ${figure(node.size, resource)} `, element("span", { className: "trouble" }, trouble)));
  });
  const key = (queue) => {
    const swatch = element("i");
    swatch.style.setProperty("--key", queueColour(queue));
    return element("span", {}, swatch, queue ?? "no queue");
  };
  const rest = nodes.length - rows.length;
  document.getElementById("nodes").replaceChildren(
    element("h2", {}, `${unitOf(resource)} on nodes at ${isoTime(at).slice(11, 19)}${showsLabel ? `: ${run.label}` : ""}`),
    element("p", { className: "legend" }, ...(queueNames.length > QUEUE_COLOURS.length ? [] : [...queues].sort(byName).map(key)), "striped: terminating"),
    ...rows,
    element("p", { className: "faint" }, rest ? `and ${rest.toLocaleString("en")} more, no fuller: search for one by name.` : rows.length ? "" : "The log shows no such node at this moment."),
  );
}
