// The tables of one owner, in the browser's IndexedDB.
//
// Each fact is a record of its own, so that neither a run nor a second tab can write over another:
//   ["table", id], ["column", id, column], ["cell", id, column, row] and ["check", scope, column, row],
// where `row` is its identity and not its name.
// Users keep their corrections here, so a change to these needs a new version, with a migration.

const STORE_VERSION = 1;

class Store {
  static async open(owner, onFailure) {
    const connect = async () => {
      const opening = indexedDB.open("parl", STORE_VERSION);
      opening.onupgradeneeded = () => opening.result.createObjectStore("records");
      return Store.result(opening);
    };
    const database = await connect().catch(onFailure);
    return Object.assign(new Store(), { database, owner, onFailure });
  }

  static result(request) {
    return new Promise((resolve, reject) => {
      request.onsuccess = () => resolve(request.result);
      request.onerror = () => reject(request.error);
    });
  }

  // An array sorts after every text.
  under(path) {
    return IDBKeyRange.bound([this.owner, ...path], [this.owner, ...path, []]);
  }

  async all(...path) {
    if (!this.database) return [];
    return Store.result(this.database.transaction("records").objectStore("records").getAll(this.under(path)));
  }

  // In one transaction: removes all under the paths `removed`, then puts each [path, value].
  change(removed, put) {
    if (!this.database) return;
    const transaction = this.database.transaction("records", "readwrite");
    const records = transaction.objectStore("records");
    transaction.onabort = () => this.onFailure(transaction.error);
    for (const path of removed) records.delete(this.under(path));
    for (const [path, value] of put) records.put(value, [this.owner, ...path]);
    transaction.commit();
  }
}
