// Building the page's elements, and the wording of times and amounts.

const byId = (id) => document.getElementById(id);

// Names from logs only ever become text nodes.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...present(children));
  return made;
}

const present = (children) => children.flat(Infinity).filter(Boolean);
const paragraph = (...children) => element("p", {}, children);
const aside = (...children) => element("p", { className: "faint" }, children);
const joined = (parts, separator) => present(parts).map((part, index) => [index > 0 && separator, part]);

function keyed(made, ...key) {
  made.dataset.key = JSON.stringify(key);
  return made;
}

// Page.follow does what the key says, so a link outlives the data that it was drawn from.
const link = (run, text, ...target) => keyed(element("button", { className: "link", type: "button" }, text), run.index, ...target);
const jobLink = (run, job, ...at) => link(run, job.label, "job", job.subject, ...at);
const evictionLink = (run, eviction, text) => link(run, text, "eviction", eviction.uid);
const folded = (key, summary, ...children) => keyed(element("details", {}, keyed(element("summary", {}, summary), "summary", key), children), key);

// New events must not close what the reader opened, nor take the focus.
function refill(container, ...children) {
  const fresh = element("div", {}, children);
  if (container.drawn === fresh.innerHTML) return;
  container.drawn = fresh.innerHTML;
  const opened = new Set([...container.querySelectorAll("details[open]")].map((each) => each.dataset.key));
  const focused = container.contains(document.activeElement) && document.activeElement.dataset.key;
  for (const each of fresh.querySelectorAll("details")) each.open ||= opened.has(each.dataset.key);
  container.replaceChildren(...fresh.childNodes);
  if (focused) [...container.querySelectorAll("[data-key]")].find((each) => each.dataset.key === focused)?.focus({ preventScroll: true });
}

const isBytes = (resource) => /^(memory|ephemeral-storage|hugepages-)/.test(resource);
const scaleOf = (resource) => (resource === "cpu" ? 1000 : isBytes(resource) ? 2 ** 30 : 1);
const unitOf = (resource) => (resource === "cpu" ? "CPUs" : isBytes(resource) ? "GiB" : resource.endsWith("/gpu") ? "GPUs" : resource);
const figure = (amount, resource, maximumFractionDigits = 2) => (amount == null ? "?" : (amount / scaleOf(resource)).toLocaleString("en", { maximumFractionDigits }));
const amountOf = (amount, resource) => `${figure(amount, resource)} ${unitOf(resource)}`.replace(/^(1 .PU)s$/, "$1");
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const sentence = (clause) => `${clause.charAt(0).toUpperCase()}${clause.slice(1)}.`;
const isoTime = (time) => new Date(time).toISOString();

// With its day, unless that is the log's last.
function clock(run, time) {
  const [day, hour] = isoTime(time).slice(0, 19).split("T");
  return isoTime(run.end).startsWith(day) ? hour : `${day} ${hour}`;
}

// Empty when the evidence has no time for it.
function period(run, since, until, lasts) {
  if (since === run.undated) return "";
  const [first, last] = [`${since === run.cut ? "before " : ""}${clock(run, since)}`, clock(run, until)];
  return lasts ? `since ${first}` : first === last ? `at ${first}` : `${first} to ${last}`;
}

function duration(milliseconds) {
  const units = [[864e5, "d"], [36e5, "h"], [6e4, "min"], [1e3, "s"]];
  const [size, unit] = units.find(([each]) => milliseconds >= 2 * each) ?? units.at(-1);
  return `${+(milliseconds / size).toFixed(1)} ${unit}`;
}
