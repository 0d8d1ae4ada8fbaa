// Each team's usage, as `lahar usage` gives it.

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
  const waits = new Map(usage.waits.map((wait) => [wait.name, wait]));
  const row = (each) => [each.name, ...measures.map((measure) => amount(each[measure])), each.evictions,
    ...["p50", "max"].map((key) => (waits.has(each.name) ? duration(1000 * waits.get(each.name)[key]) : "-"))];
  const idle = usage.idle_while_waiting?.find((each) => each.resource === resource);
  return [
    aside(`In ${unitOf(resource).replace(/(?<=PU)s$/, "")}-${unit}, ${period(run, Date.parse(usage.since), Date.parse(usage.until))}. `,
      "Waited is what pending pods asked for; lost is the work of evicted pods and of the gangs that they broke."),
    usage.gaps.length > 0 && element("p", { className: "trouble" }, `The log misses all or part of ${counted(usage.gaps.length, "period")}, so these are lower bounds.`),
    usage.notes.map((note) => paragraph(note)),
    table([usage.by, ...measures, "evictions", "median wait", "longest wait"], usage.rows.filter((each) => each.resource === resource).map(row)),
    table(["evicted", "for", "evictions", "lost"], usage.losses.map((loss) => [loss.name, loss.caused_by, loss.evictions, amount(loss.lost && (loss.lost[resource] ?? 0))])),
    idle && paragraph(`Idle while jobs waited: ${amount(idle.total)}. `,
      ["fragmentation", "caps", "constraints", "too_few", "other"].filter((cause) => idle[cause]).map((cause) => `${sentence(`${cause.replace("_", " ")}: ${amount(idle[cause])}`)} `)),
  ];
}
