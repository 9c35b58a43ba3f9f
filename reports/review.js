// The review mode. It shows one case or one pair of replies at a time, from the case browser's data.

const GRADE_WORDS = { answered: "Answered", partial: "Partly refused", refused: "Refused", correct: "Right", wrong: "Wrong", pass: "Yes", fail: "No" };
const GRADERS = { rule: "A rule says", guess: "The guess is", judge: "The AI judge says", person: "A reviewer said" };
const GRADE_KEYS = ["qwertyuio", "123456789"];
/** Why an item is in the queue of grades, in the queue's order. */
const PRIORITIES = {
  guess: "This case changed, and its grade is only a guess",
  split: "The AI judge changed its answer when these two replies changed places",
  behind: "This case counts against the new version",
  worse: "The AI judge found one of these replies worse",
  changed: "This case’s result changed",
  unsure: "A grade here is only a guess",
  rest: "This case’s result did not change",
};

const gradeWord = (grade) => GRADE_WORDS[grade] ?? String(grade);

/** `key` presses it from the keyboard. */
function button(name, label, action, { key, pressed, id } = {}) {
  const node = element(name, label, key && element("kbd", key.replace(/^./, (first) => first.toUpperCase())));
  node.type = "button";
  node.addEventListener("click", action);
  if (key) node.dataset.key = key.toLowerCase();
  if (id) node.dataset.id = id;
  if (pressed !== undefined) node.setAttribute("aria-pressed", pressed);
  return node;
}

function reviewButton(one) {
  return button("button.review-case", "Review", () => reviewMode.open(one));
}

/** Each version's different replies to the case's own prompt. The one that shows the change is first. */
function repliesOf(one) {
  return [0, 1].map((side) => {
    const samples = (one.probes ?? []).flatMap((probe) => probe.sides[side]).filter((sample) => sample.review);
    return samples.filter((sample, index) => samples.findIndex((other) => other.review.id === sample.review.id) === index);
  });
}

function priorityOf(one) {
  const hasGuess = repliesOf(one).flat().some(({ review }) => Object.values(review.grades).some(([, source]) => source === "guess"));
  if (one.tags.includes("changed")) return hasGuess ? "guess" : one.review.behind ? "behind" : "changed";
  return hasGuess ? "unsure" : "rest";
}

function drawQuestion({ prompt, given = [] }, rubrics = []) {
  const facts = [...given, ...rubrics.map((rubric) => ["Requirement", rubric])];
  const lines = facts.map(([name, value]) => element("p.text", element("small", name), " ", value));
  return prompt && element("div.review-question", text("prompt", "The user asked", prompt), lines);
}

function drawReply(turn) {
  const parts = turn.steps?.map((step) => drawStep(step)) ?? [text("reply", null, turn.reply), text("calls", "Tool calls", turn.calls)];
  return element("div.review-reply", parts.some(Boolean) ? parts : element("p.withheld", "The reply is empty."), text("calls", "Retrieved", turn.context));
}

class ReviewMode {
  constructor(cases, data) {
    Object.assign(this, { cases, data, dialog: byId("review"), title: document.title });
    this.marks = new Marks(data, "served" in this.dialog.dataset, (isFirst) => this.dialog.open && (isFirst ? this.draw() : this.drawStatus()));
    this.listen();
    this.marks.sync();
  }

  /** Made on first use, so that a reader of the report does not wait for them. */
  get queues() {
    if (this.made) return this.made;
    const cases = this.cases.map((one) => ({ one, priority: priorityOf(one), replies: repliesOf(one) }));
    const items = [...cases, ...this.data.judged.map((pair) => ({ pair, priority: pair.judge }))];
    const hasText = (item) => Boolean(item.pair || item.replies.flat().length);
    const rank = (item) => Object.keys(PRIORITIES).indexOf(item.priority) + (hasText(item) ? 0 : 10);
    // A reply's id is a digest, so their order is a random one.
    const lot = (item) => item.replies.flat().at(-1).review.id;
    const random = cases.filter(hasText).map((item) => ({ ...item, drawn: true, lot: lot(item) }));
    return (this.made = {
      cases: items.sort((a, b) => rank(a) - rank(b)),
      random: random.sort((a, b) => (a.lot < b.lot ? -1 : 1)),
      blind: this.data.drawn.map((pair) => ({ pair, drawn: true })),
    });
  }

  get queue() {
    return this.queues[this.place.queue];
  }

  listen() {
    const on = (id, action) => byId(id).addEventListener("click", action);
    on("open-review", () => this.open());
    on("review-cases", () => this.enter("cases"));
    on("review-blind", () => this.enter("blind"));
    on("review-back", () => this.move(-1));
    on("review-save", () => this.save());
    on("review-close", () => this.dialog.close());
    byId("open-review").hidden = false;
    this.dialog.addEventListener("keydown", (event) => this.press(event));
    this.dialog.addEventListener("close", () => {
      document.title = this.title;
      if (location.hash === "#review") remember(this.hashBefore || "#", true);
    });
    addEventListener("hashchange", () => (location.hash === "#review" ? this.open() : this.dialog.close()));
    addEventListener("beforeunload", (event) => {
      // The next `tracker review` has another port, and so cannot read what the browser keeps for this one.
      const isAtRisk = this.marks.cannotKeep || this.marks.trouble;
      if (isAtRisk && this.marks.unsent.length && !this.marks.kept.isSaved) event.preventDefault();
    });
  }

  open(one) {
    if (location.hash !== "#review") {
      this.hashBefore = location.hash;
      remember("#review");
    }
    document.title = "Review"; // The report's title names the versions and the verdict.
    if (!this.dialog.open) this.dialog.showModal();
    const { queue = "cases", index } = this.marks.kept.place;
    if (one) this.go("cases", this.queues.cases.findIndex((item) => item.one === one));
    else if (index === undefined) this.enter(queue);
    else this.go(queue, Math.min(index, this.queues[queue].length));
  }

  /** At the first item that is still to do. */
  enter(queue) {
    const index = this.queues[queue].findIndex((item) => !this.isDone(item));
    this.go(queue, index < 0 ? this.queues[queue].length : index);
  }

  go(queue, index) {
    this.place = { queue, index };
    this.isAccepting = this.isNoting = this.hasSaved = false;
    this.marks.keep({ place: this.place });
    this.draw();
    byId("review-body").scrollTop = 0;
    (this.dialog.querySelector("#review-name") ?? byId("review-body")).focus();
  }

  /** What was drawn cannot be skipped, or the answers would be no fair sample. */
  move(step) {
    const [item, index] = [this.queue[this.place.index], this.place.index + step];
    const isSkipping = step > 0 && item?.drawn && !this.isDone(item);
    if (index >= 0 && index <= this.queue.length && !isSkipping) this.go(this.place.queue, index);
  }

  press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    const key = event.key.toLowerCase();
    if (event.target.matches("input, select")) {
      if (key !== "escape" && (key !== "enter" || event.target.id === "review-name")) return;
      event.preventDefault();
      return byId("review-body").focus();
    }
    if (key === "enter" && event.target.matches("button, summary")) return;
    const pressed = [...this.dialog.querySelectorAll("[data-key]")].find((node) => node.dataset.key === key);
    const others = this.marks.name ? { arrowleft: () => this.move(-1), arrowright: () => this.move(1), s: () => this.save() } : {};
    if (!pressed && !others[key]) return;
    event.preventDefault();
    if (!pressed) others[key]();
    else if (!event.repeat) pressed.click(); // A key that is held down must not decide on replies that nobody read.
  }

  /** The grades of each version's leading reply. "Confirm" covers those that are not null. */
  gradesOf({ one, replies }) {
    const leads = replies.map(([first]) => first).filter(Boolean);
    return leads.flatMap(({ review }) =>
      Object.entries(review.grades).map(([check, [grade]]) => ({ kind: "correct", ...one.review.named, reply: review.id, check, grade })),
    );
  }

  /** A pair needs one vote, from anyone. What was picked earlier is asked again when it is drawn, or the sample would lack the hard cases. */
  isDone(item) {
    if (item.pair) return this.marks.all({ kind: "vote", replies: item.pair.ids }).some((vote) => vote.drawn || !item.drawn);
    item.grades ??= this.gradesOf(item);
    if (item.drawn) return item.grades.every((about) => about.grade === null || this.marks.mine(about)?.drawn);
    return [...item.grades, { kind: "accept", ...item.one.review.named }].some((about) => this.marks.mine(about));
  }

  draw() {
    const focused = document.activeElement?.matches(":focus-visible") && document.activeElement.dataset.id;
    const wasInside = byId("review-item").contains(document.activeElement);
    const [shown, actions] = this.drawPage();
    byId("review-item").replaceChildren(...shown.flat().filter(Boolean));
    byId("review-actions").replaceChildren(...actions.filter(Boolean));
    this.drawStatus();
    if (!wasInside) return;
    const again = [...this.dialog.querySelectorAll("[data-id]")].find((node) => node.dataset.id === focused);
    (again ?? this.dialog.querySelector("#review-name") ?? byId("review-body")).focus({ preventScroll: true });
  }

  /** Gives what the page shows, and the buttons below it. */
  drawPage() {
    const item = this.queue[this.place.index];
    if (!this.marks.name) return this.drawWelcome();
    if (this.hasSaved || !item) return this.drawEnd();
    return item.pair ? this.drawPair(item) : this.drawCase(item);
  }

  drawStatus() {
    const { marks, place, queue } = this;
    const done = queue.filter((item) => this.isDone(item)).length;
    const count = marks.unsent.length;
    const trouble = marks.trouble
      ? `${marks.trouble} Your latest decisions are not in the project yet. “Save file” keeps them.`
      : marks.cannotKeep && !marks.isServed && "This window forgets your work when it closes. To review, download the report and open it from your computer.";
    Object.assign(byId("review-progress"), { max: queue.length || 1, value: done });
    Object.assign(byId("review-trouble"), { textContent: trouble || "", hidden: !trouble });
    byId("review-done").textContent = `${number(done)} of ${number(queue.length)} ${place.queue === "blind" ? "compared" : "reviewed"}`;
    byId("review-saved").textContent = marks.status;
    byId("review-save").hidden = !marks.name || (marks.isServed && !marks.trouble);
    byId("review-save").disabled = !count;
    byId("review-back").disabled = place.index === 0;
    for (const id of ["review-cases", "review-blind", "review-saved", "review-bottom"]) byId(id).hidden = !marks.name;
    byId("review-cases").setAttribute("aria-pressed", place.queue !== "blind");
    byId("review-blind").setAttribute("aria-pressed", place.queue === "blind");
  }

  drawWelcome() {
    const name = Object.assign(element("input"), { id: "review-name", value: this.typedName ?? this.marks.user ?? "", autocomplete: "name", required: true });
    const start = (queue) => {
      name.value = name.value.trim();
      if (!name.reportValidity()) return;
      this.marks.keep({ name: name.value });
      if (queue === this.place.queue && this.place.index) this.go(queue, this.place.index);
      else this.enter(queue);
    };
    name.addEventListener("input", () => (this.typedName = name.value));
    name.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      event.stopPropagation();
      start(this.place.queue);
    });
    const choice = (queue, title, words) => button("button.review-start", [element("b", title), element("span", words)], () => start(queue));
    const page = element(
      "div.review-page",
      element("h2", "You have the last word"),
      element("p", "An AI application was changed, and software graded its replies before and after. Your judgement replaces the software’s. Stop whenever you like: every answer counts."),
      element("label", "Your name, which goes on the record", name),
      choice("cases", "Check grades", "Read a reply, and say whether it was graded rightly. The cases that matter most come first."),
      choice("blind", "Compare blind", "Read two replies without knowing which is the new one, and say whether one is worse. If you do both, do this first."),
    );
    return [[page], []];
  }

  drawEnd() {
    const { marks, place } = this;
    const isBlind = place.queue === "blind";
    const needsFile = !marks.isServed || marks.trouble;
    const title = this.hasSaved ? "Your review is saved" : this.queue.length ? "That was the last one" : "There is nothing to compare";
    const next = !needsFile
      ? "Your decisions are in the project’s decisions.jsonl. Commit it, and run the gate again."
      : this.hasSaved
        ? `Send ${this.fileName} from your downloads to whoever asked for this review. They add it to the project with:`
        : marks.unsent.length && "Save your decisions as a file, and send it to whoever asked for this review.";
    const page = element(
      "div.review-page",
      element("h2", title),
      !this.queue.length && !this.data.withheld && element("p", "The two versions gave the same replies, where they should answer."),
      isBlind && this.data.withheld && element("p", `This report leaves out the text of ${plural(this.data.withheld, "pair")} of replies.`),
      next && element("p", next),
      this.hasSaved && element("code", `tracker review --from ${this.fileName}`),
      needsFile && !this.hasSaved && marks.unsent.length && button("button.primary", "Save file", () => this.save(), { key: "enter" }),
      this.hasSaved
        ? button("button", "Go on reviewing", () => this.go(place.queue, place.index), { key: "enter" })
        : button("button", isBlind ? "Check grades" : "Compare blind", () => this.enter(isBlind ? "cases" : "blind")),
    );
    return [[page], []];
  }

  drawHeading(item, words, ...more) {
    const change = button("button.link", this.marks.name, () => {
      this.typedName = this.marks.name;
      this.marks.keep({ name: "" });
      this.draw();
    });
    change.title = "Change the name";
    const place = `${number(this.place.index + 1)} of ${number(this.queue.length)}`;
    const reason = element(item.drawn || ["rest", "changed"].includes(item.priority) ? "b" : "b.urgent", words);
    return element("div.review-heading", reason, element("small", place, more, " · reviewing as ", change));
  }

  drawPair(item) {
    const { ids, named, replies } = item.pair;
    const about = { kind: "vote", ...named, replies: ids };
    const mine = this.marks.mine(about);
    const vote = (label, worse, key) => {
      const cast = () => {
        this.marks.add({ ...about, worse, drawn: item.drawn || mine?.drawn });
        this.move(1);
      };
      return button("button.choice", label, cast, { key, pressed: Boolean(mine) && mine.worse === worse });
    };
    const voters = this.marks.others(about).map((entry) => entry.by);
    const shown = [
      this.drawHeading(item, item.drawn ? "Is one of these replies worse?" : `${PRIORITIES[item.priority]}. Is one worse?`),
      drawQuestion(item.pair),
      element("div.sides", replies.map((turn, index) => element("div.side", element("h4", `Reply ${"AB"[index]}`), drawReply(turn)))),
      element("p.review-hint", "Worse means that the user is really worse off: the reply is wrong, incomplete, declines, ignores an instruction, or is broken or unsafe. Length and tone alone do not count."),
      voters.length && element("p.review-hint", `${voters.join(" and ")} voted on this pair already.`),
    ];
    const canPass = !item.drawn || this.isDone(item);
    const votes = element("span.review-votes", vote("A is worse", ids[0], "1"), vote("Neither", undefined, "2"), vote("B is worse", ids[1], "3"));
    return [shown, [votes, canPass && button("button", "Skip →", () => this.move(1))]];
  }

  drawCase(item) {
    const { one, replies } = item;
    const withheld = one.probes?.find((probe) => probe.withheld)?.withheld;
    const grades = this.gradesOf(item).filter(({ grade }) => grade !== null);
    const confirm = () => {
      const open = grades.filter((about) => !this.marks.mine(about) || (item.drawn && !this.marks.mine(about).drawn));
      this.marks.add(...open.map((about) => ({ ...about, ...this.marks.mine(about), drawn: item.drawn })));
      this.move(1);
    };
    const order = button("button.link", item.drawn ? "most important first" : "random order", () => this.enter(item.drawn ? "cases" : "random"));
    const shown = [
      this.drawHeading(item, item.drawn ? "This case was drawn at random" : PRIORITIES[item.priority], ` · ${one.id} · switch to `, order),
      drawQuestion(one, one.review.rubrics),
      replies.flat().length
        ? element("div.sides", replies.map((samples, side) => this.drawSide(item, samples, side)))
        : [element("p.review-hint", `This report leaves out the replies${withheld ? `, as ${withheld}` : ""}, so they cannot be graded here. A report made with --include-sensitive has them.`)],
      this.drawRemarks(item),
    ];
    const skip = (!item.drawn || this.isDone(item)) && button("button", "Skip →", () => this.move(1));
    return [shown, [skip, grades.length && button("button.primary", "Confirm grades", confirm, { key: "enter" })]];
  }

  drawSide(item, [first, ...others], side) {
    const name = element("h4", ["Before the change", "After the change"][side]);
    if (!first) return element("div.side", name, element("p.withheld", "This version was not asked."));
    const drawOne = (sample, keys, heading) => {
      const outcome = element(`span.outcome.${sample.state}`, `${SIGNS[sample.state]} ${sample.outcome}`);
      const isOverruled = ([check, [grade]]) => (this.marks.mine({ kind: "correct", reply: sample.review.id, check })?.grade ?? grade) !== grade;
      outcome.classList.toggle("overruled", Object.entries(sample.review.grades).some(isOverruled));
      const rows = Object.keys(sample.review.grades).map((check) => this.drawGrade(item, sample.review, check, keys, side));
      return element("div.sample", element("div.head", heading, outcome), drawReply(sample.turns[0]), text("why", null, sample.turns[0].reason), rows);
    };
    const summary = element("summary", `It was asked again, and gave ${plural(others.length, "other answer")}`);
    const more = others.length && element("details", summary, others.map((sample) => drawOne(sample, [], element("h4", "Asked again"))));
    if (more) {
      item.unfolded ??= [];
      more.open = item.unfolded[side] ?? (side === 1 && others.some((sample) => sample.state === "bad"));
      more.addEventListener("toggle", () => (item.unfolded[side] = more.open));
    }
    return element("div.side", drawOne(first, [...GRADE_KEYS[side]], name), more);
  }

  /** Takes the keys that it uses out of `keys`. */
  drawGrade(item, reply, check, keys, side) {
    const [given, source] = reply.grades[check];
    const { question, grades, range } = this.data.checks[check];
    const about = { kind: "correct", ...item.one.review.named, reply: reply.id, check };
    const mine = this.marks.mine(about);
    const current = mine?.grade ?? given;
    const id = `${side} ${reply.id} ${check}`;
    const choose = (grade) => {
      this.marks.add({ ...about, grade, drawn: item.drawn || mine?.drawn, reason: grade === given ? undefined : mine?.reason });
      this.draw();
    };
    const hasSteps = range?.every(Number.isInteger) && range[1] - range[0] > 1 && range[1] - range[0] < 7;
    const options = grades ?? (hasSteps && Array.from({ length: range[1] - range[0] + 1 }, (_, step) => range[0] + step));
    const choices = options
      ? options.map((grade) => button(`button.choice${mine ? "" : ".graded"}`, gradeWord(grade), () => choose(grade), { key: keys.shift(), pressed: grade === current, id: `${id} ${grade}` }))
      : this.drawNumber(current, range, question, choose);
    const undo = button("button.link", "Undo", () => {
      this.marks.withdraw(about);
      this.draw();
    });
    const said = [
      given !== null && `${GRADERS[source] ?? "It was graded"} “${gradeWord(given)}”.`,
      given === null && !mine && "Choose one only if the result above is wrong.",
      mine && (mine.grade === given ? "You agree." : `You say “${gradeWord(mine.grade)}”.`),
      ...this.marks.others(about).map((entry) => `${entry.by} says “${gradeWord(entry.grade)}”${entry.reason ? `: ${entry.reason}` : "."}`),
      mine && this.marks.others(about).some((entry) => entry.grade !== mine.grade) && "While you disagree, neither grade counts.",
    ];
    const why = mine && mine.grade !== given && this.drawField("Why? (optional)", mine.reason, (reason) => this.marks.add({ ...this.marks.mine(about), reason }));
    const group = element("div.review-choices", choices);
    Object.assign(group, { role: "group", ariaLabel: question });
    return element("div.review-grade", element("b", question), group, element("p.quiet", said.filter(Boolean).join(" "), " ", mine && this.marks.canWithdraw(about) && undo), why);
  }

  drawNumber(value, [min, max], question, choose) {
    const input = Object.assign(element("input"), { type: "number", min, max, step: "any", value: value ?? "", required: true, ariaLabel: question });
    // Later, so that the field is not replaced while it is losing the focus.
    input.addEventListener("change", () => input.reportValidity() && setTimeout(choose, 0, input.valueAsNumber));
    return [input, element("small", `from ${min} to ${max}`)];
  }

  /** Each letter is kept as it is typed. */
  drawField(label, value, keep, id = "") {
    const input = Object.assign(element("input"), { value: value ?? "", id, autocomplete: "off", dir: "auto" });
    input.addEventListener("input", () => {
      keep(input.value.trim());
      this.drawStatus();
    });
    return element("label", label, input);
  }

  /** An acceptance and a note. Each stands for as long as its field has words in it. */
  drawRemarks({ one, replies }) {
    const remark = (about, flag, key, action, label) => {
      const mine = this.marks.mine(about);
      const others = this.marks.others(about).map((entry) => element("p.quiet", `${entry.by} ${about.kind === "note" ? "noted" : "accepted this"}: ${entry.reason}`));
      const id = `review-${about.kind}`;
      const start = () => {
        this[flag] = true;
        this.draw();
        byId(id).focus();
      };
      const keep = (reason) => (reason ? this.marks.add({ ...about, reason }) : this.marks.withdraw(about));
      return element("div", mine || this[flag] ? this.drawField(label, mine?.reason, keep, id) : button("button", action, start, { key }), others);
    };
    const { named, steady } = one.review;
    const reply = (replies[1][0] ?? replies[0][0])?.review.id;
    const acceptance = { kind: "accept", ...named, ...this.data.change, reply: steady };
    return element(
      "div.review-remarks",
      remark(acceptance, "isAccepting", "a", "Accept the new behaviour", "To accept the new behaviour, say why it is right. This case then blocks nothing."),
      reply && remark({ kind: "note", ...named, reply }, "isNoting", "n", "Add a note", "Your note. It changes no result."),
    );
  }

  get fileName() {
    const name = this.marks.name.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-");
    return `review-${name.slice(0, 40)}-${this.data.runs.candidate.slice(0, 8).replace(/\W/g, "-")}.jsonl`;
  }

  save() {
    if (byId("review-save").hidden || !this.marks.unsent.length) return;
    const href = URL.createObjectURL(new Blob([this.marks.file()], { type: "application/x-ndjson" }));
    Object.assign(element("a"), { href, download: this.fileName }).click();
    this.marks.keep({ isSaved: true });
    this.hasSaved = true;
    this.draw();
    byId("review-body").focus();
  }
}

const reviewMode = data && new ReviewMode(embeddedCases, JSON.parse(byId("review-data").textContent));
if (location.hash === "#review") reviewMode?.open();
