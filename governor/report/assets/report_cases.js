// The grid of cases: its search, filters and sorting, and each case's assertions.
// A set's page has no grid, and no `trials` in its data.

const MOST_OPEN_ASSERTIONS = 400;
const MOST_OPEN_REASONS = 3;
const MOST_LINKS = 8;

const { trials: trialData } = data;

/** Returns a text by its place in the page's list, which has each text once. */
const textAt = (place) => trialData.texts[place];

/** Returns a trial from its ShownTrial of trial_details.py, and names its square. */
function readTrial(testCase, fields, mark) {
  const [
    arm, repeat, outcome, costs, answer, findings = [], notes = [], diff, artifacts = [], files = [], totals,
  ] = fields;
  const name = `${testCase.id}/${trialData.arms[arm]}/${repeat}`;
  mark.title = inert(`${name}: ${textAt(outcome)}`);
  mark.setAttribute("aria-label", mark.title);
  return {
    testCase, name, mark, arm, repeat, outcome, costs, answer, findings, notes, diff, artifacts, files, totals,
  };
}

/** Returns a case from its ShownCase of trial_details.py, with its part of the grid. */
function readCase(body, place) {
  const [id, task, order, assertions, trials] = trialData.cases[place];
  const marks = body.querySelectorAll("button");
  const testCase = { id, task, order, gain: order[0], assertions, body };
  testCase.trials = trials.map((fields, at) => readTrial(testCase, fields, marks[at]));
  return testCase;
}

const cases = [...document.querySelectorAll("#grid tbody")].map(readCase);
let listedCases = cases;

const hasMark = (selector) => (testCase) => testCase.body.querySelector(selector) !== null;
const FILTERS = {
  all: () => true,
  worse: (testCase) => testCase.gain < 0,
  better: (testCase) => testCase.gain > 0,
  failing: hasMark(".mark.fail, .mark.part, .mark.crash"),
  gaps: hasMark(".mark.crash, .mark.lost, .mark.unrun, .mark.missing"),
};

/** Orders cases by one of their figures. Those lie between -1 and 1, and an unknown one comes last. */
function byFigure(column, direction = 1) {
  const key = (testCase) => (testCase.order[column] === null ? 2 : testCase.order[column] * direction);
  return (one, other) => key(one) - key(other);
}

const collator = new Intl.Collator(undefined, { numeric: true });
const SORTS = {
  plan: () => 0,
  name: (one, other) => collator.compare(one.id, other.id),
  worst: byFigure(0),
  best: byFigure(0, -1),
};

const isBaseline = (trial) => trial.arm === trialData.baseline;

function addressOf(trial) {
  return `#trial=${encodeURIComponent(trial.name)}`;
}

function linkTo(trial) {
  const link = el("a", `${trialData.arms[trial.arm]}/${trial.repeat}`);
  link.href = addressOf(trial);
  return link;
}

/** Groups the analysed trials that did not meet an assertion by their reason, the baseline's last. */
function failuresByReason(testCase, assertion) {
  const analysed = testCase.trials.filter((trial) => !trial.mark.classList.contains("unused"));
  analysed.sort((one, other) => isBaseline(one) - isBaseline(other));
  const groups = new Map();
  for (const trial of analysed) {
    const [state, reason] = trial.findings[assertion] ?? [];
    if (!reason || textAt(state) === "passed") continue;
    if (!groups.has(reason)) groups.set(reason, []);
    groups.get(reason).push(trial);
  }
  return groups;
}

function reasonLine([reason, trials]) {
  const links = trials.slice(0, MOST_LINKS).map((trial) => [" ", linkTo(trial)]);
  const rest = trials.length > MOST_LINKS ? ` and ${trials.length - MOST_LINKS} more` : "";
  return el("div", textAt(reason), links, rest);
}

/** Returns a line for each reason. Past the first few, they are folded away. */
function reasonLines(testCase, assertion) {
  const lines = [...failuresByReason(testCase, assertion)].map(reasonLine);
  if (lines.length <= MOST_OPEN_REASONS + 1) return lines;
  const folded = lines.splice(MOST_OPEN_REASONS);
  return [...lines, el("details", el("summary", `${folded.length} more reasons`), folded)];
}

function remarkTag(remark) {
  if (remark === "always passes") return el("span.tag", remark);
  if (remark === "always fails") return el("span.tag.broken", remark);
  return el("span.tag.failed", remark);
}

/** Returns a row of counts for each assertion, and under it a row of any reasons. */
function assertionRows(testCase) {
  return testCase.assertions.flatMap(([words, remark, counts], assertion) => {
    const heading = el("th", textAt(words), remark > 0 && [" ", remarkTag(textAt(remark))]);
    heading.scope = "row";
    const rows = [el("tr.assertion", heading, counts.map((count) => el("td", textAt(count))))];
    const reasons = reasonLines(testCase, assertion);
    if (reasons.length > 0) {
      const cell = el("td", reasons);
      cell.colSpan = counts.length + 1;
      rows.push(el("tr.reasons", cell));
    }
    return rows;
  });
}

function showAssertions(testCase, isShown) {
  if (isShown) {
    testCase.rows ??= assertionRows(testCase);
    testCase.body.append(...testCase.rows);
  } else {
    testCase.rows?.forEach((row) => row.remove());
  }
}

/** Returns whether the case's name, tags or assertions hold these lower-case words. */
function mentions(testCase, wanted) {
  const nameAndTags = testCase.body.rows[0].cells[0].textContent;
  const assertions = testCase.assertions.map(([words]) => textAt(words));
  return [nameAndTags, ...assertions].join("\n").toLowerCase().includes(wanted);
}

/** Lists the cases as the controls above the grid ask. */
function listCases() {
  const wanted = byId("find").value.trim().toLowerCase();
  const sort = byId("sort").value;
  const before = listedCases;
  listedCases = cases
    .filter(FILTERS[byId("filter").value])
    .filter((testCase) => wanted === "" || mentions(testCase, wanted))
    .sort(SORTS[sort] ?? byFigure(Number(sort)));
  for (const testCase of listedCases) showAssertions(testCase, byId("assertions").checked);

  // Laying out a large grid again is slow, so it is left alone where it can be.
  const isSame = listedCases.length === before.length && listedCases.every((each, at) => each === before[at]);
  if (!isSame) {
    const table = document.querySelector("#grid table");
    table.replaceChildren(table.tHead, ...listedCases.map((testCase) => testCase.body));
  }
  const isFiltered = listedCases.length < cases.length;
  byId("matching").textContent = isFiltered ? `${listedCases.length} of ${cases.length} cases` : "";
}

function startGrid() {
  const assertions = cases.reduce((sum, testCase) => sum + testCase.assertions.length, 0);
  byId("assertions").checked = assertions <= MOST_OPEN_ASSERTIONS;
  byId("detail").hidden = assertions === 0;
  byId("tools").hidden = false;
  byId("tools").oninput = listCases;
  addEventListener("beforeprint", () => {
    for (const folded of document.querySelectorAll("#grid details")) folded.open = true;
  });
  listCases();
}

if (trialData) startGrid();
