// What a reviewer has decided. The browser keeps it until it is in the project's file of decisions.

const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Two entries with the same subject are answers to the same question. */
function subjectOf({ kind, case: id, suite, reply, replies, check }) {
  if (kind === "accept") return JSON.stringify([kind, id, suite]);
  return JSON.stringify([kind, replies ? [...replies].sort() : reply, check]);
}

class Marks {
  /** `decided` is what the project's file held. `onSync` is called when the server has answered, or failed to. */
  constructor({ runs, decided }, isServed, onSync) {
    Object.assign(this, { runs, decided, isServed, onSync, key: `tracker-review ${runs.baseline} ${runs.candidate}` });
    // `changes` has an entry for each subject and reviewer. One that is `withdrawn` is to be taken out of the file.
    this.kept = { name: "", changes: {}, place: {}, isSaved: true };
    try {
      this.read();
    } catch {
      this.cannotKeep = true; // A sandboxed frame, such as MLflow's, has no storage.
    }
    this.indexAll();
    this.written = JSON.stringify(this.kept);
  }

  get name() {
    return this.kept.name;
  }

  get unsent() {
    return Object.values(this.kept.changes).filter((entry) => !entry.withdrawn);
  }

  get status() {
    const count = this.unsent.length;
    if (!this.isServed) return plural(count, "decision") + (count && !this.kept.isSaved ? " to save" : "");
    if (this.trouble) return "Not saved";
    return this.isSending ? "Saving…" : "All saved";
  }

  /** Before each write too, since another tab may have added to what the browser keeps. */
  read() {
    const stored = this.cannotKeep ? null : localStorage.getItem(this.key);
    if (!stored || stored === this.written) return;
    this.kept = JSON.parse(stored);
    this.indexAll();
  }

  indexAll() {
    this.bySubject = new Map();
    const oldestFirst = [...this.decided].sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
    [...oldestFirst, ...Object.values(this.kept.changes)].forEach((entry) => this.index(entry));
  }

  write() {
    try {
      this.written = JSON.stringify(this.kept);
      localStorage.setItem(this.key, this.written);
      this.cannotKeep = false;
    } catch {
      this.cannotKeep = true;
    }
  }

  index(entry) {
    const subject = subjectOf(entry);
    const people = this.bySubject.get(subject) ?? new Map();
    if (entry.withdrawn) people.delete(entry.by);
    else people.set(entry.by, entry);
    this.bySubject.set(subject, people);
  }

  /** Each reviewer's newest entry on this subject. */
  all(about) {
    return [...(this.bySubject.get(subjectOf(about))?.values() ?? [])];
  }

  mine(about) {
    return this.all(about).find((entry) => entry.by === this.name);
  }

  others(about) {
    return this.all(about).filter((entry) => entry.by !== this.name);
  }

  keep(fields) {
    this.read();
    Object.assign(this.kept, fields);
    this.write();
  }

  add(...entries) {
    this.read();
    for (const fields of entries) {
      const entry = { ...fields, by: this.name, at: new Date().toISOString() };
      this.kept.changes[subjectOf(entry) + this.name] = entry;
      this.index(entry);
    }
    this.kept.isSaved = false;
    this.write();
    this.sync();
  }

  /** A saved file can only add entries, so without a server, those that the project has already must stay. */
  canWithdraw(about) {
    return this.isServed || !this.decided.some((entry) => entry.by === this.name && subjectOf(entry) === subjectOf(about));
  }

  withdraw(about) {
    if (this.canWithdraw(about)) this.add({ ...about, withdrawn: true });
  }

  /** The text for `tracker review --from`. */
  file() {
    this.read();
    return [{ kind: "review", ...this.runs }, ...this.unsent].map((line) => `${JSON.stringify(line)}\n`).join("");
  }

  /** One request at a time, so that they arrive in order. What fails to arrive stays here, and is sent again. */
  async sync() {
    if (!this.isServed || this.isSending) return;
    this.isSending = true;
    const sent = Object.entries(this.kept.changes).map(([key, entry]) => [key, JSON.stringify(entry)]);
    const replaced = this.decided.filter((entry) => Object.hasOwn(this.kept.changes, subjectOf(entry) + entry.by));
    const lines = (entries) => entries.map((entry) => JSON.stringify(entry));
    const body = JSON.stringify({ add: lines(this.unsent), remove: lines(replaced) });
    const isWriting = this.hasLoaded && sent.length > 0;
    try {
      const response = await fetch("decisions", isWriting ? { method: "POST", body, referrerPolicy: "same-origin" } : {});
      this.trouble = response.ok ? null : await response.text();
      if (response.ok) Object.assign(this, await response.json(), { hasLoaded: true });
    } catch {
      this.trouble = "“tracker review” has stopped.";
    }
    this.read();
    if (isWriting && !this.trouble) {
      for (const [key, line] of sent) if (JSON.stringify(this.kept.changes[key]) === line) delete this.kept.changes[key];
      this.write();
    }
    this.indexAll();
    this.isSending = false;
    if (this.trouble) {
      clearTimeout(this.retry);
      this.retry = setTimeout(() => this.sync(), 3000);
    } else if (Object.keys(this.kept.changes).length) this.sync();
    this.onSync(!isWriting && !this.trouble);
  }
}
