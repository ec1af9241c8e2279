
// The files that a trial left. Each is a PageFile of drawing.py, and all of it is untrusted.

const MOST_OPEN_FILES = 8;
const MOST_PRINTED_COLUMNS = 8;
const DOCUMENTS = ["docx", "pptx", "xlsx", "pdf"];
const DRAWN_AS = { markdown: "Rendered", csv: "Table", xlsx: "Grid", html: "Page", svg: "Picture" };
// What could run, fetch, connect or navigate. The frame's sandbox and the page's policy stop most of
// it too, but no policy stops a browser from connecting ahead to a link's host.
const ACTIVE = "script, link, meta, base, iframe, frame, object, embed, template, set, animate";
const ADDRESSES = /^(href|src|srcset|poster|background|action|formaction|ping)$/;

const cutNote = (words) => el("p.cut", words);
const svgAddress = (text) => `data:image/svg+xml;charset=utf-8,${encodeURIComponent(text)}`;

function sizeOf(bytes) {
  if (bytes < 1000) return bytes === 1 ? "1 byte" : `${bytes} bytes`;
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

function pictureAddress(file) {
  if (file?.media === "svg" && file.text) return svgAddress(file.text);
  return file?.media === "image" && file.data ? `data:${file.mime};base64,${file.data}` : null;
}

/** Returns the file among `files` that an address in `file` points to, if any. */
function linkedFile(file, address, files) {
  const urlOf = (path) => new URL(path.split("/").map(encodeURIComponent).join("/"), "file:///").href;
  try {
    const wanted = decodeURIComponent(new URL(address, urlOf(file.path)).href.split(/[?#]/)[0]);
    return files.find((other) => `file:///${other.path}` === wanted);
  } catch {
    return undefined; // It is no address.
  }
}

/** Draws a picture. A click shows it at full size. */
function pictureView(address, name) {
  const image = Object.assign(el("img"), { src: address, alt: inert(name) });
  const frame = scrolling(image);
  frame.classList.add("picture");
  image.onclick = () => frame.classList.toggle("whole");
  image.onerror = () => frame.replaceWith(cutNote(`${name} cannot be drawn as a picture.`));
  return frame;
}

/** Draws a Node of drawing.py. Links are not live: their addresses are written out. */
function treeView(node, file, files) {
  if (typeof node === "string") return node;
  const [tag, nodes, value] = node;
  const children = nodes.map((inner) => treeView(inner, file, files));
  if (/^h\d$/.test(tag)) return el(`p.heading.${tag}`, children);
  switch (tag) {
    case "cut":
      return cutNote(children);
    case "a":
      return [el("u", children), nodes[0] !== value && el("span.soft", ` (${value})`)];
    case "table":
      return scrolling(Object.assign(el("table", children), { dir: "auto" }));
    case "grid":
      return scrolling(el("table.grid", children));
    case "ol":
      return Object.assign(el("ol", children), { dir: "auto", start: value || 1 });
    case "ul":
    case "blockquote":
      return Object.assign(el(tag, children), { dir: "auto" });
    case "img": {
      const address = pictureAddress(linkedFile(file, value, files));
      return address ? pictureView(address, value) : el("span.soft", "[picture not loaded: ", children, ` (${value})]`);
    }
    default:
      return el(tag, children);
  }
}

/** Removes all that is active from a parsed page. Returns whether there was any. */
function disarm(page) {
  const active = [...page.querySelectorAll(ACTIVE)];
  const attributes = [...page.querySelectorAll("*")].flatMap((node) => [...node.attributes]);
  const leadsOut = ({ localName, value }) =>
    ADDRESSES.test(localName.replace("xlink:", "")) && !/^(data:image\/|#)/.test(value);
  const addresses = attributes.filter(leadsOut);
  addresses.forEach((attribute) => attribute.ownerElement.removeAttributeNode(attribute));
  active.forEach((node) => node.remove());
  return active.length + addresses.length > 0;
}

const styleElement = (page, textContent) => Object.assign(page.createElement("style"), { textContent });

/** Puts the output's own style sheets and pictures into a parsed page. */
function embedLinkedFiles(page, file, files) {
  for (const link of page.querySelectorAll("link[rel~=stylesheet][href]")) {
    const sheet = linkedFile(file, link.getAttribute("href"), files);
    if (sheet?.text) link.replaceWith(styleElement(page, sheet.text));
  }
  for (const image of page.querySelectorAll("img[src]")) {
    const address = pictureAddress(linkedFile(file, image.getAttribute("src"), files));
    if (address) image.setAttribute("src", address);
  }
}

/** Draws an HTML file in a sandboxed frame. */
function frameView(file, files) {
  const parse = (text) => new DOMParser().parseFromString(text, "text/html");
  const page = parse(file.text.replace(/^\ufeff/, ""));
  embedLinkedFiles(page, file, files);
  disarm(page);
  for (const link of page.querySelectorAll("a[href], area[href]")) link.removeAttribute("href");
  // Without an address, a link would lose its usual look.
  page.head.prepend(styleElement(page, ":where(a) { color: LinkText; text-decoration: underline; }"));
  const texts = page.createTreeWalker(page, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const text = texts.currentNode;
    if (text.parentNode.localName !== "style") text.data = inert(text.data);
  }
  const source = `<!doctype html>${page.documentElement.outerHTML}`;
  // Markup can be made to parse differently the second time, which is how the frame will read it.
  if (disarm(parse(source))) return cutNote("This page cannot be drawn safely. See its source.");
  const frame = el("iframe");
  frame.setAttribute("sandbox", "");
  Object.assign(frame, { title: inert(file.path), srcdoc: source });
  return [el("p.soft", "Drawn without scripts, links or anything from the network. It scrolls in its frame."), frame];
}

/** Returns the file as its readers would see it, or null if it has only text to show. */
function drawingOf(file, files) {
  if (file.tree) return el("div.prose", file.tree.map((node) => treeView(node, file, files)));
  if (file.text && file.media === "html") return el("div", frameView(file, files));
  if (file.text && file.media === "svg") return el("div", pictureView(svgAddress(file.text), file.path));
  return null;
}

/** Returns tabs for the drawing and its source.
 * Paper cannot scroll, so there the source follows a frame, and stands in for a wide table. */
function withSource(file, drawing) {
  const both = el("div.drawn");
  const drawingTab = el("button.button", DRAWN_AS[file.media]);
  const sourceTab = el("button.button", file.media === "xlsx" ? "Text" : "Source");
  const showSource = (isShown) => {
    both.classList.toggle("as-source", isShown);
    drawingTab.setAttribute("aria-pressed", !isShown);
    sourceTab.setAttribute("aria-pressed", isShown);
  };
  drawingTab.onclick = () => showSource(false);
  sourceTab.onclick = () => showSource(true);
  drawing.classList.add("drawing");
  both.classList.toggle("framed", file.media === "html");
  both.classList.toggle("wide", drawing.querySelector(`tr > :nth-child(${MOST_PRINTED_COLUMNS + 1})`) !== null);
  both.append(el("div.tabs", drawingTab, sourceTab), drawing, el("pre.source", file.text));
  showSource(false);
  return both;
}

/** Saves a file. The usual type is one that no browser would show or run. */
function download(name, content, type = "application/octet-stream") {
  const href = URL.createObjectURL(new Blob([content], { type }));
  Object.assign(el("a"), { href, download: name }).click();
}

/** Returns a button that saves the file, or null if the page holds none of it.
 * A text file has no `data` where its text is all of it, or all that there was room for. */
function downloadButton(file) {
  const hasData = file.data !== null;
  if (!hasData && (file.text === null || DOCUMENTS.includes(file.media))) return null;
  const name = file.path.split("/").at(-1);
  const isWhole = hasData || !file.cut;
  const button = el("button.button.offer", isWhole ? `Download ${name}` : `Download the start of ${name}`);
  button.onclick = () => {
    const content = hasData ? Uint8Array.from(atob(file.data), (byte) => byte.charCodeAt(0)) : file.text;
    download(inert(name), content);
  };
  return button;
}

/** Draws what one of the plan's views made of a file. */
function planView(view) {
  return [
    el("h4", `View: ${view.name}`),
    view.problem && cutNote(view.problem),
    view.cut && cutNote("This view is cut: only its start is shown."),
    view.pictures.map(({ mime, data }, at) => pictureView(`data:${mime};base64,${data}`, `${view.name} ${at + 1}`)),
    view.text && el("pre", view.text),
  ];
}

function fileContent(file, files) {
  const parts = [];
  if (file.problem) parts.push(el(file.broken ? "p.cut.broken" : "p.cut", file.problem));
  if (file.cut) parts.push(cutNote("This file is cut: only its start is shown."));
  if (file.media === "image" && file.data) parts.push(pictureView(pictureAddress(file), file.path));
  if (file.text !== null) {
    if (DOCUMENTS.includes(file.media)) parts.push(el("p.soft", "Its text alone, without layout or pictures."));
    const drawing = drawingOf(file, files);
    parts.push(drawing ? withSource(file, drawing) : el("pre", file.text));
  }
  return el("div.content", parts, file.views.map(planView), downloadButton(file));
}

/** Draws one output's files. Those that `isFolded`, and all after the first few, are drawn when opened. */
function filesView(files, isFolded = () => false) {
  const opened = files.filter((file) => file.written && !isFolded(file)).slice(0, MOST_OPEN_FILES);
  return files.map((file) => {
    const name = el("span.path", file.path);
    if (!file.written) return el("div.file.absent", name, cutNote("The agent never wrote this file."));
    const facts = el("span.soft", ` ${sizeOf(file.size)}${file.cut ? ", cut" : ""} `);
    const box = el("details.file", el("summary", name, facts, file.broken && el("span.tag.failed", "broken")));
    box.open = opened.includes(file);
    box.ontoggle = () => {
      const isDrawn = box.children.length > 1;
      if (box.open && !isDrawn) box.append(fileContent(file, files));
    };
    box.ontoggle();
    return box;
  });
}

/** Lists the agent's tool calls, in order. */
function actionsView(actions) {
  return actions.length ? el("ol.actions", actions.map((action) => el("li", action))) : el("p.soft", "None.");
}
