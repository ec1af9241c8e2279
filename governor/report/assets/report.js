// What every report does: it finds the files around it, and lets wide tables scroll.

const { whereabouts } = data;

/** Quotes a word for a shell. */
function quoted(word) {
  return /^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** Returns the address of a relative path, as seen from this page. */
function addressBeside(path) {
  return new URL(path.split("/").map(encodeURIComponent).join("/"), location.href);
}

/** Returns the path in an address, or null for a name that is not UTF-8. */
function pathOf(address) {
  try {
    return decodeURIComponent(address.pathname);
  } catch {
    return null;
  }
}

/** Returns the evidence's folder, or null. The page works it out from its own address. */
function findEvidence() {
  const isWhereItWasWritten = location.pathname.endsWith(whereabouts.sealed_as);
  if (location.protocol !== "file:" || whereabouts.evidence === null || !isWhereItWasWritten) {
    return null;
  }
  return pathOf(addressBeside(whereabouts.evidence))?.replace(/(.)\/$/, "$1") ?? null;
}

const evidenceFolder = findEvidence();

/** Puts the evidence's folder into a command, in place of the "." of "." or "./SKILL". */
function located(command) {
  return command.replace(
    / -e \.(\/[\w.-]+)? /,
    (_, skill = "") => ` -e ${quoted((evidenceFolder ?? ".") + skill)} `,
  );
}

/** Returns the address of the set's page: the one that linked here, or else the one it was written beside. */
function findSetPage() {
  const linkedFrom = new URLSearchParams(location.search).get("set");
  if (linkedFrom?.startsWith("/")) {
    const address = new URL(location.href);
    address.pathname = linkedFrom; // Only the path is taken, so the link cannot leave this host.
    address.search = "";
    address.hash = "";
    return address;
  }
  const isInItsSet = pathOf(location)?.endsWith(whereabouts.sealed_in_set_as);
  return whereabouts.set_page !== null && isInItsSet ? addressBeside(whereabouts.set_page) : null;
}

function linkToSetPage() {
  const address = findSetPage();
  if (address === null) return;
  byId("back").href = address;
  byId("back").hidden = false;
}

/** Tells a skill's report which page it was opened from, since a sealed one cannot know. */
function linkToSkills() {
  for (const link of document.querySelectorAll("a.skill")) {
    link.search = new URLSearchParams({ set: location.pathname });
  }
}

function locateCommands() {
  for (const command of document.querySelectorAll(".command")) {
    command.textContent = inert(located(command.textContent));
    command.nextElementSibling.hidden = evidenceFolder !== null;
  }
}

linkToSetPage();
linkToSkills();
locateCommands();
for (const card of document.querySelectorAll(".scrolls")) card.append(scrolling(card.firstChild));
