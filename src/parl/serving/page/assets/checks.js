// The cells that the user has confirmed or corrected, by scope, column and the identity of their row.
// All tables share them, and so do other windows.

const isChecked = (cell) => cell.support === "confirmed" || cell.support === "corrected";
const lower = (text) => text.toLowerCase();

function inner(maps, key) {
  if (!maps.has(key)) maps.set(key, new Map());
  return maps.get(key);
}

class Checks {
  static async load(store, onChange) {
    const checks = Object.assign(new Checks(), { store, scopes: new Map(), windows: new BroadcastChannel(`checks of ${store.owner}`) });
    checks.windows.onmessage = ({ data }) => (checks.note(...data), onChange());
    for (const cell of await store.all("check")) checks.note(cell.scope, cell.column, cell.id, cell);
    return checks;
  }

  of(scope, column) {
    return inner(inner(this.scopes, scope), lower(column));
  }

  all(scope) {
    return [...inner(this.scopes, scope).values()].flatMap((column) => [...column.values()]);
  }

  note(scope, column, id, cell) {
    if (cell) this.of(scope, column).set(id, cell);
    else this.of(scope, column).delete(id);
  }

  // With null, the check is taken back.
  set(scope, column, id, checked) {
    const [path, cell] = [["check", scope, lower(column), id], checked && { ...checked, scope, column, id }];
    this.note(scope, column, id, cell);
    this.store.change([path], cell ? [[path, cell]] : []);
    this.windows.postMessage([scope, column, id, cell]);
  }
}
