// Saving the verdict file, and the command that seals it.

// The experiment, the run, and the reviewer's own folder if the run has several reviewers.
const PAGE_PATH = /^(.+)\/runs\/([^/]+)\/grader\/(?:packet-\d+\/)?([^/]+\/)?[^/]+$/;

function shellWord(text) {
  return /^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

function verdictFileName() {
  const who = draft.reviewer.replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 40).replace(/^-|-$/g, "") || "reviewer";
  // A browser renames a second file of the same name, and the command would then seal the first.
  const time = new Date().toISOString().replace(/\D/g, "");
  return `verdict-${who}-${digest.slice(7, 15)}-${time}.json`;
}

/** Returns the command that seals the file, or null if the page does not lie in its experiment.
 * `decide` refuses while any verdict is awaited, so it is offered only where none can be. */
function sealCommand(fileName, isComplete) {
  const found = location.protocol === "file:" && PAGE_PATH.exec(location.pathname);
  if (!found) return null;
  const [, experiment, run, reviewerFolder] = found;
  const flags = `-e ${shellWord(decodeURIComponent(experiment))} --run-id ${shellWord(decodeURIComponent(run))}`;
  if (isComplete && !reviewerFolder) return `governor decide ${flags} --verdict ${shellWord(fileName)}`;
  return `governor verdict ${flags} ${shellWord(fileName)}`;
}

/** Returns the command as page content. A correction needs a reason, which the reviewer may reword. */
function commandView(command) {
  const code = el("code", command);
  if (!draft.corrected.length) return [code];
  const usual = "the reviewer changed or withdrew an answer";
  const box = Object.assign(el("input"), { id: "reason", placeholder: usual, maxLength: 200, dir: "auto" });
  box.oninput = () => (code.textContent = `${command} --reason ${shellWord(tidyName(box.value) || usual)}`);
  box.oninput();
  return [code, el("label", "Why the correction? ", box)];
}

function describeSaved(fileName, verdict) {
  const unfinished = packet.items.filter(isUnfinished).length;
  const sentences = [`Saved ${fileName}.`];
  if (verdict.withdrawn) {
    const count = verdict.withdrawn.length;
    sentences.push(`It withdraws ${count} ${count > 1 ? "items" : "item"}.`);
  }
  if (unfinished) {
    sentences.push(`It lacks ${unfinished} unfinished ${unfinished > 1 ? "items" : "item"}, so save again when all are done.`);
  }
  return sentences.join(" ");
}

function save() {
  const verdict = verdictFile();
  if (!verdict.items.length && !verdict.withdrawn) return showMessage("No item is finished yet, so there is nothing to save.");
  const fileName = verdictFileName();
  download(fileName, JSON.stringify(verdict, null, 2) + "\n", "application/json");
  recordSaved(verdict);
  const saved = describeSaved(fileName, verdict);
  const command = sealCommand(fileName, packet.items.every(isDone));
  if (command) {
    showMessage(`${saved} Hand it back, or run this in the folder where it was saved: `, ...commandView(command));
  } else if (draft.corrected.length) {
    showMessage(`${saved} Hand it back, and say why you changed your answers: a correction is sealed with its reason.`);
  } else {
    showMessage(`${saved} Hand it back to whoever sent you this page.`);
  }
}

