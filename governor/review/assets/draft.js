// The draft: what the reviewer has said so far, and the verdict file that it comes to.

const { packet, digest } = data;
const STORAGE = `governor-review:${digest}`;
const [LOW, HIGH] = packet.scale;
const IS_COMPARING = packet.asks === "preference";

/** Null until the reviewer has given a name.
 * `at` is the index of the item on show, and `items` has the answers by item id.
 * `saved` lists the items that any saved file answered, and `lastSaved` has what it said of each.
 * `corrected` lists those that a later file changed or withdrew. */
let draft = null;

const tidyName = (name) => name.normalize().replace(/[\p{C}\s]+/gu, " ").trim();
const storageKey = (name) => `${STORAGE}:${tidyName(name).toLowerCase()}`;

/** Returns the drafts that this browser holds for the packet, by storage key. */
function storedDrafts() {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(STORAGE)).sort();
    const drafts = keys.map((key) => JSON.parse(localStorage.getItem(key)));
    const named = drafts.filter(({ reviewer }) => tidyName(reviewer));
    return new Map(named.map((stored) => [storageKey(stored.reviewer), stored]));
  } catch {
    return new Map(); // The first write fails too, and tells the reviewer.
  }
}

function loadDraft(name) {
  const blank = { at: 0, reviewer: tidyName(name), kind: "person", items: {}, saved: [], lastSaved: {}, corrected: [] };
  draft = { ...blank, ...storedDrafts().get(storageKey(name)) };
}

/** Stores the draft. Returns false if the browser refuses. */
function storeDraft() {
  try {
    localStorage.setItem(storageKey(draft.reviewer), JSON.stringify(draft));
    return true;
  } catch {
    return false;
  }
}

/** Returns an item's answers, under flat keys such as "score A 0". Dimensions and flags go by number. */
const answersTo = (item) => (draft.items[item.id] ??= {});
const labelsOf = (item) => Object.keys(item.outputs);
const isOnScale = (score) => typeof score === "number" && score >= LOW && score <= HIGH;

/** Returns a ranking such as "B>A=C", or null until every output has a place. */
function rankingOf(item) {
  const answers = answersTo(item);
  const placeOf = (label) => answers[`place ${label}`];
  const places = labelsOf(item).map(placeOf);
  if (places.includes(undefined)) return null;
  const tiers = [...new Set(places)].sort((a, b) => a - b);
  return tiers.map((place) => labelsOf(item).filter((label) => placeOf(label) === place).join("=")).join(">");
}

/** Returns the item's open questions, each as { key, words }. `governor decide` requires the same. */
function gapsIn(item) {
  const gaps = labelsOf(item).flatMap((label) => gapsInOutput(item, label));
  return IS_COMPARING ? [...gaps, ...gapsInComparison(item)] : gaps;
}

function gapsInOutput(item, label) {
  const answers = answersTo(item);
  const gaps = [];
  packet.dimensions.forEach((name, at) => {
    const key = `score ${label} ${at}`;
    const isOptional = answers[key] === undefined && packet.asks !== "rubric";
    if (!isOptional && !isOnScale(answers[key])) gaps.push({ key, words: `${name} for ${label}, from ${LOW} to ${HIGH}` });
  });
  if (packet.asks !== "checklist") return gaps;
  for (const line of Object.keys(item.checklist)) {
    const key = `check ${label} ${line}`;
    if (answers[key] === undefined) gaps.push({ key, words: `line ${line} for ${label}` });
  }
  return gaps;
}

function gapsInComparison(item) {
  const { material, scope } = answersTo(item);
  const ranking = rankingOf(item);
  const gaps = [];
  if (!ranking) {
    gaps.push({ key: "winner", words: labelsOf(item).length > 2 ? "a place for each output" : "which is better" });
  }
  if (packet.screen && ranking?.includes(">") && material === undefined) {
    gaps.push({ key: "material", words: "whether the difference matters" });
  }
  if (material && !scope?.trim()) gaps.push({ key: "scope", words: "for which tasks it matters" });
  return gaps;
}

const isDone = (item) => gapsIn(item).length === 0;
const isWithdrawn = (item) => answersTo(item).withdrawn === true;
const isUnfinished = (item) => !isDone(item) && !isWithdrawn(item);

/** Returns the item's entry in the verdict file. */
function judgementOf(item) {
  const answers = answersTo(item);
  const byName = (names, valueOf) => Object.fromEntries(names.map((name, at) => [name, valueOf(name, at)]));
  const perOutput = (valueOf) => byName(labelsOf(item), valueOf);
  return {
    item: item.id,
    winner: rankingOf(item),
    scores: perOutput((label) => byName(packet.dimensions, (_, at) => answers[`score ${label} ${at}`])),
    flags: perOutput((label) => packet.flags.filter((_, at) => answers[`flag ${label} ${at}`])),
    checklist: perOutput((label) => byName(Object.keys(item.checklist), (line) => answers[`check ${label} ${line}`])),
    baseline_guess: answers.guess,
    material_improvement: answers.material,
    supported_scope: answers.scope,
    correctable_hypothesis: answers.hypothesis,
    notes: answers.notes,
  };
}

/** Returns the verdict file. It has only finished items, as a half-done one would have it refused.
 * An item that an earlier file answered, and that is not finished any more, is withdrawn. */
function verdictFile() {
  const isTakenBack = (item) => isWithdrawn(item) || (!isDone(item) && draft.saved.includes(item.id));
  const withdrawn = packet.items.filter(isTakenBack).map(({ id }) => id);
  const verdict = {
    packet: digest,
    reviewer: draft.reviewer,
    reviewer_kind: draft.kind,
    items: packet.items.filter(isDone).map(judgementOf),
  };
  return withdrawn.length ? { ...verdict, withdrawn } : verdict;
}

/** Notes what a saved file said. Any earlier file may have been sealed, so `corrected` only grows. */
function recordSaved(verdict) {
  const corrected = new Set([...draft.corrected, ...(verdict.withdrawn ?? [])]);
  for (const judgement of verdict.items) {
    const text = JSON.stringify(judgement);
    if (!draft.saved.includes(judgement.item)) draft.saved.push(judgement.item);
    else if (draft.lastSaved[judgement.item] !== text) corrected.add(judgement.item);
    draft.lastSaved[judgement.item] = text;
  }
  draft.corrected = [...corrected];
  storeDraft();
}

