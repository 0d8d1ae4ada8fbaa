// Who holds each node at the cursor.

const [MOST_NODES, MOST_SLOTS] = [48, 64];
const QUEUE_COLOURS = ["#4e79a7", "#f28e2b", "#59a14f", "#b07aa1", "#76b7b2", "#edc948", "#e15759", "#9c755f"];

function occupancy(node, { at, resource }) {
  const [, allocatable, trouble] = node.conditions[lastAt(node.conditions, at)] ?? [];
  const stays = node.stays.slice(0, lastAt(node.stays, at, (stay) => stay.start) + 1).filter((stay) => stay.end == null || stay.end > at);
  const used = stays.some((stay) => !stay.request) ? null : stays.reduce((sum, stay) => sum + (stay.request[resource] ?? 0), 0);
  const exists = stays.length > 0 || (trouble !== undefined && trouble !== "removed");
  return { name: node.name, stays, used, trouble, exists, size: allocatable ? allocatable[resource] ?? 0 : null };
}

function drawNodes(run, view, queueNames, showsLabel) {
  const { at, resource } = view;
  const holds = (node, test) => node.stays.some((stay) => stay.job && test(stay.job));
  const nodes = [...run.nodes.values()].map((node) => occupancy(node, view))
    .filter((node) => at <= run.end && node.exists && (hasTerms(node.name.toLowerCase(), view.search) || holds(node, (job) => hasTerms(job.words, view.search))));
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
    const title = `${stay.pod}${stay.job?.queue ? ` (queue ${stay.job.queue})` : ""}: ${amountOf(stay.request[resource], resource)}${isLeaving ? ", terminating" : ""}`;
    const className = `${isLeaving ? "leaving" : ""} ${stay.job && stay.job.subject === view.job ? "chosen" : ""}`;
    const made = element("button", { title, className, tabIndex: -1 });
    if (stay.job) keyed(made, run.index, "job", stay.job.subject, at);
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
  refill(byId("nodes"),
    element("h2", {}, `${unitOf(resource)} on nodes at ${isoTime(at).slice(11, 19)}${showsLabel ? `: ${run.label}` : ""}`),
    element("p", { className: "legend" }, ...(queueNames.length > QUEUE_COLOURS.length ? [] : [...queues].sort(byName).map(key)), "striped: terminating"),
    ...rows,
    element("p", { className: "faint" }, rest ? `and ${rest.toLocaleString("en")} more, no fuller: search for one by name.` : rows.length ? "" : "The log shows no such node at this moment."),
  );
}
