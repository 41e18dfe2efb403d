// Whatever a document or a person wrote goes into the page as a text node, and never as HTML.
const MOST_MESSAGES = 16; // of earlier turns, on which a follow-up may lean
const $ = (id) => document.getElementById(id);
let key = "";
let earlier = [];

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

const written = (tag, className, ...children) => Object.assign(element(tag, className, ...children), { dir: "auto" });
const marked = ([before, within, after]) => [before, within && element("mark", "", within), after];

function addRow(parent, { kind, cells }) {
  if (kind === "head" || parent.lastChild?.className !== "table") {
    parent.append(Object.assign(element("div", "table", element("table")), { tabIndex: 0 })); // keys can scroll it
  }
  const tag = kind === "head" ? "th" : "td";
  parent.lastChild.firstChild.append(element("tr", "", ...cells.map((cell) => written(tag, "", ...marked(cell)))));
}

function addItem(parent, { number, text }) {
  const tag = number === null ? "ul" : "ol";
  if (parent.lastChild?.localName !== tag) parent.append(element(tag));
  const item = written("li", "", ...marked(text));
  if (number !== null) item.value = number;
  return parent.lastChild.appendChild(item);
}

function quotation({ blocks, is_cut, document: file, location }) {
  const quote = element("blockquote");
  let open = []; // the list items that later blocks may belong to, outermost first
  for (const block of blocks) {
    const depth = block.depth ?? 0;
    open = open.filter((item) => item.depth <= depth - (block.kind === "item"));
    const parent = open.at(-1)?.node ?? quote;
    if (block.cells) addRow(parent, block);
    else if (block.kind === "item") open.push({ depth, node: addItem(parent, block) });
    else parent.append(written(block.kind === "code" ? "pre" : "p", block.kind, ...marked(block.text)));
  }
  if (is_cut) quote.append(element("p", "faint", "…"));
  return element("figure", "", quote, file && element("figcaption", "", element("cite", "", file), `, ${location}`));
}

function card(typed, view) {
  const [first, ...others] = view.quotations.map(quotation);
  const more = `${others.length} more passage${others.length > 1 ? "s" : ""}`;
  return element(
    "article",
    view.status,
    written("h2", "", typed),
    view.question !== typed && element("p", "faint", `Read as: ${view.question}`),
    view.text && !view.is_quotation && written("p", view.text.length > 40 ? "answer long" : "answer", view.text),
    view.refusal && element("p", "refusal", view.refusal),
    view.sureness && element("p", "sureness", view.sureness),
    ...view.cautions.map((caution) => element("p", "caution", caution)),
    view.refusal && first && element("h3", "", "The nearest passage"),
    first,
    others.length > 0 && element("details", "", element("summary", "", more), ...others),
  );
}

function say(text, className = "") {
  Object.assign($("notice"), { textContent: text, className });
}

function show(form) {
  for (const id of ["unlocking", "asking"]) $(id).hidden = id !== form;
  const needsPassage = !$("pasting").hidden && !$("passage").value;
  $(form === "unlocking" ? "key" : needsPassage ? "passage" : "question").focus();
}

// The reply's JSON, or null once the person has been told what went wrong.
async function call(path, body) {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  let reply;
  try {
    reply = await fetch(path, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body) });
  } catch {
    say("The server cannot be reached. Try again in a moment.", "bad");
    return null;
  }
  const fields = await reply.json().catch(() => null); // a proxy's error is no JSON
  if (reply.ok && fields) {
    say("");
    return fields;
  }
  if (reply.status === 401) {
    say(key ? "That key is wrong." : "", "bad");
    show("unlocking");
  } else {
    say(fields?.error?.message ?? `The server answered with status ${reply.status}. Try again in a moment.`, "bad");
  }
  return null;
}

async function start() {
  const about = await call("page/about");
  if (!about) return;
  const count = about.documents;
  $("pasting").hidden = count !== null;
  $("passage").required = count === null;
  $("about").textContent =
    count === null
      ? "Paste a passage, and ask about it."
      : `Answers are quoted from ${count.toLocaleString("en")} document${count === 1 ? "" : "s"}.`;
  show("asking");
}

async function ask() {
  const typed = $("question").value.trim();
  const messages = [...earlier, { role: "user", content: typed }];
  const documents = $("pasting").hidden ? null : [$("passage").value];
  say("Reading…");
  const view = await call("page/answer", { model: "rag_pipeline", messages, documents });
  if (!view) return;
  earlier = [...messages, { role: "assistant", content: view.text }].slice(-MOST_MESSAGES);
  $("answers").prepend(card(typed, view));
  $("clear").hidden = false;
  if ($("question").value.trim() === typed) $("question").value = "";
}

function onSubmit(form, work) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.getAttribute("aria-busy") === "true") return;
    form.setAttribute("aria-busy", "true");
    await work().finally(() => form.setAttribute("aria-busy", "false"));
  });
}

onSubmit($("asking"), ask);
onSubmit($("unlocking"), () => {
  key = $("key").value.trim();
  return start();
});
$("passage").addEventListener("input", () => (earlier = [])); // they were about another text
$("clear").addEventListener("click", () => {
  earlier = [];
  $("answers").replaceChildren();
  $("clear").hidden = true;
  $("question").focus();
});
start();
