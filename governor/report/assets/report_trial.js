// The dialog that shows a trial beside its partner: the same case and round in another arm.

const OPENED_HERE = "opened here";

const dialog = byId("trial");
const allTrials = cases.flatMap((testCase) => testCase.trials);
const trialsByName = new Map(allTrials.map((trial) => [trial.name, trial]));
let currentTrial = null;
let partnerArm = trialData?.partner;

/** Returns the same case and round in the other arms, the baseline first. */
function partnersOf(trial) {
  const others = trial.testCase.trials.filter((other) => other.repeat === trial.repeat && other !== trial);
  return others.sort((one, other) => isBaseline(other) - isBaseline(one));
}

function overviewPart(trial) {
  const [tokens, dollars, time] = trial.costs.split("|");
  const facts = { Outcome: textAt(trial.outcome), Tokens: tokens, Dollars: dollars, Time: time };
  const fact = ([name, value]) => el("div", el("dt", name), el("dd", value || "unknown"));
  return el(
    "div",
    el("h4.arm", trialData.arms[trial.arm]),
    el("dl", Object.entries(facts).map(fact)),
    trial.notes.map((note) => el("p", textAt(note))),
  );
}

function titledPart(title, ...content) {
  return el("div", el("h4", title), content);
}

function assertionsPart(trial) {
  if (trial.findings.length === 0) return null;
  const lines = trial.findings.map(([state, reason], at) => {
    const [words] = trial.testCase.assertions[at];
    return [textAt(state), [textAt(words), reason > 0 && el("span.soft", textAt(reason))]];
  });
  return titledPart("Assertions", outcomes(lines));
}

function answerPart(trial) {
  if (!Number.isInteger(trial.answer)) return null;
  return titledPart("Answer", el("pre", textAt(trial.answer)));
}

function filesPart(trial) {
  if (trial.artifacts.length === 0 && trial.files.length === 0) return null;
  const changes = trial.artifacts.map(([change, path]) => [textAt(change), textAt(path)]);
  return titledPart("Files", outcomes(changes), filesView(trial.files));
}

function diffPart(trial) {
  if (!trial.diff) return null;
  return titledPart("Diff", diffView(textAt(trial.diff), trial.totals));
}

function commandPart(trial) {
  if (trialData.run === null) return null;
  const title = "The whole trial, with its transcript and the checks' output";
  if (!whereabouts.has_commands) {
    return titledPart(title, el("p.soft", "Unpack the zip, and open the report from there."));
  }
  const command = `governor show -e . --run-id ${trialData.run} -- ${quoted(trial.name)}`;
  const hint = evidenceFolder
    ? "If the evidence is elsewhere, change -e."
    : "Run it in the folder that holds the evidence.";
  return titledPart(title, el("pre.command", located(command)), el("p.soft", hint));
}

/** Returns one side of the dialog. An absent part is left empty, so that the two sides line up. */
function sideOf(trial) {
  const parts = [overviewPart, assertionsPart, answerPart, filesPart, diffPart, commandPart];
  return el("div.side", parts.map((part) => part(trial) ?? el("div")));
}

function drawTrial(trial) {
  const partners = partnersOf(trial);
  const partner = partners.find((other) => other.arm === partnerArm) ?? partners[0];
  const options = partners.map((other) => {
    const label = inert(`beside ${trialData.arms[other.arm]}`);
    return new Option(label, other.arm, false, other === partner);
  });
  const { task } = trial.testCase;
  currentTrial = trial;
  byId("trial-name").replaceChildren(inert(trial.name));
  byId("partner").replaceChildren(...options);
  byId("partner").hidden = partners.length < 2;
  byId("trial-body").replaceChildren(el(
    "div",
    task > 0 && [el("h4", "Task"), el("pre", textAt(task))],
    el("div.sides", sideOf(trial), partner && sideOf(partner)),
  ));
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

/** The address says which trial is open, so that Back closes it and a link opens it. */
function followAddress() {
  const name = new URLSearchParams(location.hash.slice(1)).get("trial");
  if (trialsByName.has(name)) drawTrial(trialsByName.get(name));
  else dialog.close();
}

function openTrial(trial) {
  if (dialog.open) history.replaceState(history.state, "", addressOf(trial));
  else history.pushState(OPENED_HERE, "", addressOf(trial));
  drawTrial(trial);
}

function closeTrial() {
  dialog.close();
  if (history.state === OPENED_HERE) history.back();
  else history.replaceState(null, "", location.href.split("#")[0]);
}

/** Opens the trial that is so many squares further on, among the cases that are listed. */
function stepBy(distance) {
  const trials = listedCases.flatMap((testCase) => testCase.trials);
  const next = trials[trials.indexOf(currentTrial) + distance];
  if (next) openTrial(next);
}

/** Opens the trial whose square, or whose link among the reasons, was clicked. */
function onGridClick(event) {
  const body = event.target.closest("tbody");
  const address = event.target.closest("a")?.getAttribute("href");
  const testCase = listedCases.find((each) => each.body === body);
  const trial = testCase?.trials.find((each) => each.mark === event.target || addressOf(each) === address);
  if (!trial) return;
  event.preventDefault();
  openTrial(trial);
}

function onDialogKey(event) {
  if (event.altKey || event.metaKey || event.target === byId("partner")) return;
  if (event.key === "ArrowLeft") stepBy(-1);
  if (event.key === "ArrowRight") stepBy(1);
}

function startDialog() {
  byId("grid").onclick = onGridClick;
  byId("previous").onclick = () => stepBy(-1);
  byId("following").onclick = () => stepBy(1);
  byId("close").onclick = closeTrial;
  byId("partner").onchange = (event) => {
    partnerArm = Number(event.target.value);
    drawTrial(currentTrial);
  };
  dialog.oncancel = (event) => {
    event.preventDefault();
    closeTrial();
  };
  dialog.onkeydown = onDialogKey;
  addEventListener("popstate", followAddress);
  followAddress();
}

if (trialData) startDialog();
