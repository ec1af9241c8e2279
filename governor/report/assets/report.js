const marks = [...document.querySelectorAll("#grid button")];
const text = (place) => data.texts[place];
const nameOf = ([caseId, arm, repeat]) => `${text(caseId)}/${text(arm)}/${repeat}`;
let current = 0;

function quoted(word) {
  return /^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

function openTrial(index) {
  const trial = data.trials[index];
  if (!trial) return;
  const [, , , outcome, costs, task, answer, diff, checks, artifacts, notes] = trial;
  const [tokens, dollars, time] = costs.split("|");
  const facts = Object.entries({ Outcome: text(outcome), Tokens: tokens, Dollars: dollars, Time: time });
  const listed = (title, pairs) =>
    pairs?.length > 0 && [el("h4", title), outcomes(pairs.map((pair) => pair.map(text)))];
  const command = `governor show --run-id ${data.run} -- ${quoted(nameOf(trial))}`;
  current = index;
  byId("trial-name").replaceChildren(inert(nameOf(trial)));
  byId("trial-body").replaceChildren(el(
    "div",
    el("dl", facts.map(([name, value]) => el("div", el("dt", name), el("dd", value || "unknown")))),
    notes?.map((note) => el("p", text(note))),
    task > 0 && [el("h4", "Task"), el("pre", text(task))],
    Number.isInteger(answer) && [el("h4", "Answer"), el("pre", text(answer))],
    listed("Checks", checks),
    listed("Files", artifacts),
    diff > 0 && [el("h4", "Diff"), diffView(text(diff))],
    data.run && [el("h4", "The whole trial, with its transcript and the checks' output"), el("pre", command)],
  ));
  if (!byId("trial").open) byId("trial").showModal();
}

marks.forEach((mark, index) => {
  const trial = data.trials[index];
  mark.title = inert(`${nameOf(trial)}: ${text(trial[3])}`);
  mark.setAttribute("aria-label", mark.title);
});
byId("grid").onclick = (event) => openTrial(marks.indexOf(event.target));
byId("previous").onclick = () => openTrial(current - 1);
byId("following").onclick = () => openTrial(current + 1);
byId("close").onclick = () => byId("trial").close();
byId("trial").onkeydown = (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step) openTrial(current + step);
};
