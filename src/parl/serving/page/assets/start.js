// Opening the page: the key, the kept tables and the documents.

const NAMED_FILES = 500;

function introduce({ unread, questions }) {
  const more = unread.length - NAMED_FILES;
  const files = [...unread.slice(0, NAMED_FILES), more > 0 && `and ${more.toLocaleString("en")} more`].filter(Boolean);
  const example = (words) => button(words, () => ask((question.value = words)), { class: "chip" });
  refill(
    introduction,
    files.length > 0 && html("details", { class: "notice", open: files.length <= 3 ? "" : null },
      html("summary", {}, `Could not be read (${unread.length.toLocaleString("en")})`),
      html("ul", { tabindex: 0 }, files.map((file) => html("li", {}, file)))),
    html("div", { class: "first" }, html("span", {}, `Add a column for each fact that you want${questions.length ? ", or ask:" : "."}`), html("div", { class: "chips" }, questions.map(example))),
  );
}

async function start() {
  const about = await call("about");
  const cannotKeep = (error) => void refill(warnings, notice(`This browser cannot keep your tables (${error?.name}). Download them before you close the page.`));
  app.store = await Store.open(about.owner, cannotKeep);
  app.corpus = about.corpus;
  document.title = title.textContent = `Ask ${about.name}`;
  refill(contextFields, about.context.map((name) => labelled(name, html("input", { name, required: "" }))));
  refill(main, title, asking, warnings, tabs, view, panel);
  const records = (await app.store.all("table")).filter(({ id }) => id !== DOCUMENTS);
  app.tables = records.map((record) => new Table(app, record));
  if (about.corpus) {
    const waiting = warnings.appendChild(faint("Reading the documents…"));
    app.documents = await call("documents").catch((error) => void warnings.append(notice(error.message)));
    waiting.remove();
  }
  if (app.documents) {
    app.files = new Map(app.documents.rows);
    app.tables.unshift(new Table(app, { id: DOCUMENTS, key: app.documents.key, names: [...app.files.keys()], isPlanned: true }));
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

// Another tab may have checked cells meanwhile.
document.addEventListener("visibilitychange", () => app.table?.loadChecks().then(redraw));
begin();
