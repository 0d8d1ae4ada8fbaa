// Where the data comes from: the file itself, or the server of `lahar ui`.
// An answer is { value }, { error } or { isPending }; null means that this page has none.

const [POLL_TIME, SLOW_ANSWERS_LAST, MOST_ANSWERS] = [2000, 30000, 200];

async function unpack(id) {
  const bytes = Uint8Array.from(atob(byId(id).textContent), (char) => char.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

class Embedded {
  isLive = false;

  async follow(page) {
    page.load(JSON.parse(await unpack("data")));
  }

  eviction(run, eviction) {
    return this.answer(run.explanations[eviction.explanation]);
  }

  job(run, job, at) {
    return this.answer(run.explanations[spanAt(job, at)?.explanation]);
  }

  start(run, job) {
    return this.answer(job.wait.forecast);
  }

  usage(run, by) {
    return this.answer(run.usage.find((usage) => usage.by === by));
  }

  answer(value) {
    return value ? { value } : null;
  }
}

class Served {
  isLive = true;
  answers = new Map();
  busy = new Set();
  wishes = new Map();

  async follow(page) {
    this.page = page;
    for (;;) {
      try {
        if (!document.hidden || !this.head) await this.catchUp();
      } catch (error) {
        page.showStatus(`${this.head ? "Not up to date. " : ""}${error.message}`, "defect");
      }
      await pause(POLL_TIME);
    }
  }

  async catchUp() {
    const head = JSON.stringify(await this.get("api/head"));
    const data = head !== this.head && await this.get("api/page");
    const isDue = head !== this.slowHead && !(Date.now() - this.slowSince < SLOW_ANSWERS_LAST);
    this.head = head;
    if (isDue) Object.assign(this, { slowHead: head, slowSince: Date.now() });
    if (data) this.page.load(data);
    else if (isDue) this.page.show({});
    this.page.showStatus("Live", "running");
  }

  async get(path) {
    const response = await fetch(path).catch(() => {
      throw new Error("The server does not answer.");
    });
    if (response.ok) return response.json();
    const body = await response.json().catch(() => ({}));
    const message = response.status === 401 ? "Reload the page to sign in." : body.error ?? `The server answered ${response.status}.`;
    throw Object.assign(new Error(message), { isBusy: response.status === 503 });
  }

  eviction(run, eviction) {
    return this.ask("why", whyPath(`pod/${eviction.pod}`, { uid: eviction.uid }), this.slowHead);
  }

  job(run, job, at) {
    if (at < run.end) return this.ask("why", whyPath(job.subject, { at: isoTime(at) }), "");
    return { ...this.ask("why", whyPath(job.subject), this.head), remedied: this.ifWished(job.subject, "remedies") };
  }

  start(run, job) {
    return this.ifWished(job.subject, "start");
  }

  // A start range and a search for remedies cost the server seconds, so each takes a click.
  wish(subject, option) {
    const path = whyPath(subject, { [option]: true });
    this.answers.delete(path);
    this.wishes.set(path, this.head);
  }

  ifWished(subject, option) {
    const path = whyPath(subject, { [option]: true });
    return this.wishes.has(path) ? this.ask(option, path, this.wishes.get(path)) : null;
  }

  usage(run, by) {
    return this.ask("usage", `api/usage?by=${by}`, this.slowHead);
  }

  // One request of a kind at a time. An answer to an older head stands until the new one is in.
  ask(kind, path, head) {
    const known = this.answers.get(path);
    if (known?.head !== head && !this.busy.has(kind)) this.request(kind, path, head);
    return known ?? { isPending: true };
  }

  async request(kind, path, head) {
    this.busy.add(kind);
    const answer = await this.get(path).then((value) => ({ value }), (error) => ({ error }));
    if (answer.error?.isBusy) await pause(POLL_TIME);
    else this.answers.set(path, { ...answer, head: answer.error ? this.retryLater(path, head) : head });
    if (this.answers.size > MOST_ANSWERS) this.answers.delete(this.answers.keys().next().value);
    this.busy.delete(kind);
    this.page.show({});
  }

  retryLater(path, head) {
    pause(5 * POLL_TIME).then(() => this.answers.get(path)?.error && this.answers.delete(path));
    return head;
  }
}

const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));
const whyPath = (subject, query = {}) => `api/why/${subject.split("/").map(encodeURIComponent).join("/")}?${new URLSearchParams(query)}`;
