// Each team's usage, as `lahar usage` gives it.

const IDLE_WORDS = {
  constraints: "on nodes that were cordoned, not ready, tainted or not selected",
  caps: "while the queue was at its capability or share, or closed",
  fragmentation: "scattered over nodes",
  too_few: "too few for any job",
  other: "though a job fitted",
};

function drawUsage(run, view, card, source) {
  const answer = card.open && source.usage(run, view.by);
  const other = view.by === "queue" ? "namespace" : "queue";
  refill(card.querySelector("div"), answer && [
    paragraph(`By ${view.by}. `, link(run, `Show by ${other}`, "by", other)),
    answer.value ? ledger(run, answer.value, view.resource) : lacking(answer),
  ]);
}

function table(header, rows) {
  const row = ([name, ...cells]) => element("tr", {}, element("th", { scope: "row" }, name), cells.map((cell) => element("td", {}, `${cell ?? "?"}`)));
  return rows.length > 0 && element("div", { className: "table", tabIndex: 0 },
    element("table", {}, element("tr", {}, header.map((name) => element("th", { scope: "col" }, name))), rows.map(row)));
}

function ledger(run, usage, resource) {
  if (!usage.seconds_counted) return paragraph("Usage is unknown: the log does not follow pods over time.");
  const [seconds, unit] = usage.seconds_counted >= 3600 ? [3600, "hours"] : [1, "seconds"];
  const amount = (value) => figure(value == null ? null : value / seconds, resource, seconds > 1 ? 1 : 0);
  const measures = usage.by === "queue" ? ["used", "deserved", "waited", "lost"] : ["used", "waited", "lost"];
  const row = (each) => [each.name, ...measures.map((measure) => amount(each[measure]))];
  const idle = usage.idle_while_waiting?.find((each) => each.resource === resource);
  return [
    aside(`In ${unitOf(resource).replace(/(?<=PU)s$/, "")}-${unit}, ${period(run, Date.parse(usage.since), Date.parse(usage.until))}. `,
      "Waited is what pending pods asked for; lost is the work of evicted pods and of the gangs that they broke."),
    usage.gaps.length > 0 && element("p", { className: "trouble" }, `The log misses all or part of ${counted(usage.gaps.length, "period")}, so these are lower bounds.`),
    usage.notes.map((note) => paragraph(note)),
    table([usage.by, ...measures], usage.rows.filter((each) => each.resource === resource).map(row)),
    table([usage.by, "started", "not yet", "median wait", "longest"],
      usage.waits.map((each) => [each.name, each.started, each.not_started, duration(1000 * each.p50), duration(1000 * each.max)])),
    table(["evicted", "for", "evictions", "lost"], usage.losses.map((loss) => [loss.name, loss.caused_by, loss.evictions, amount(loss.lost && (loss.lost[resource] ?? 0))])),
    idle && [paragraph(`Idle while jobs waited: ${amount(idle.total)}`),
      element("ul", {}, Object.entries(IDLE_WORDS).map(([cause, words]) => idle[cause] > 0 && element("li", {}, `${amount(idle[cause])} ${words}`)))],
  ];
}
