// Opening the page: the key, the kept tables and the documents.

const MOST_LISTED = 500;

function listed(title, lines) {
  const more = lines.length - MOST_LISTED;
  const items = [...lines.slice(0, MOST_LISTED), more > 0 && `and ${more.toLocaleString("en")} more`].filter(Boolean);
  return lines.length > 0 && html("details", { class: "notice", open: lines.length <= 3 ? "" : null },
    html("summary", {}, `${title} (${lines.length.toLocaleString("en")})`),
    html("ul", { tabindex: 0 }, items.map((line) => html("li", {}, line))));
}

function introduce({ unread, questions }) {
  const example = (words) => button(words, () => (question.focus(), ask((question.value = words))), { class: "chip" });
  const strays = app.checks.all(DOCUMENTS).filter((cell) => !app.files.has(cell.id));
  refill(
    introduction,
    listed("Could not be read", unread),
    listed("Your checks of rows that this table does not have", strays.map((cell) => `${cell.row}, ${cell.column}: ${cell.value}`)),
    html("div", { class: "first" }, html("span", {}, `Add a column for each fact that you want${questions.length ? ", or ask:" : "."}`), html("div", { class: "chips" }, questions.map(example))),
  );
}

async function start() {
  const about = await call("about");
  const cannotKeep = (error) => void refill(warnings, notice(`This browser cannot keep your tables (${error?.name}). Download them before you close the page.`));
  app.store = await Store.open(about.owner, cannotKeep);
  app.checks = await Checks.load(app.store, () => app.table?.arrange());
  app.corpus = about.corpus;
  document.title = title.textContent = `Ask ${about.name}`;
  refill(contextFields, about.context.map((name) => labelled(name, html("input", { name, required: "" }))));
  refill(main, title, asking, warnings, tabs, view, panel);
  const records = (await app.store.all("table")).filter(({ id }) => id !== DOCUMENTS);
  app.tables = records.map((record) => new LiveTable(app, record));
  if (about.corpus) {
    const waiting = warnings.appendChild(faint("Reading the documents…"));
    app.documents = await call("documents").catch((error) => void warnings.append(notice(error.message)));
    waiting.remove();
  }
  if (app.documents) {
    const { key, rows } = app.documents;
    app.files = new Map(rows.map(([, file, id]) => [id, file]));
    app.tables.unshift(new LiveTable(app, { id: DOCUMENTS, key, names: rows.map((row) => row[0]), ids: rows.map((row) => row[2]), isPlanned: true }));
    introduce(app.documents);
  }
  await open(app.tables.find(({ id }) => `#${id}` === location.hash) ?? (app.documents ? app.tables[0] : app.tables.at(-1)));
  if (document.activeElement === document.body) question.focus();
}

function begin() {
  const problem = html("p", { role: "alert" });
  const complain = (error) => Object.assign(problem, { className: "notice", textContent: error.message });
  const key = html("input", { type: "password", autocomplete: "off", required: "" });
  const enter = () => ((session.key = key.value.trim()), start().catch((error) => (complain(error), key.select())));
  refill(main, title, PAGE.needsKey && form(enter, labelled("Key", key), html("button", { class: "primary" }, "Open")), problem);
  if (PAGE.needsKey) key.focus();
  else start().catch(complain);
}

begin();
