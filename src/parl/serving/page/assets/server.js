// Calls to the page's own server. The key stays in memory, and goes nowhere else.

const PAGE = pageData();
const SILENCE_MS = 20_000; // a server at work says so every five seconds
const session = { key: "" };

const ADVICE = {
  invalid_api_key: "The key is wrong. Ask whoever runs this server for yours, and enter it again.",
  rate_limit_exceeded: "The server is busy with other questions. Try again in a moment.",
  insufficient_quota: "The server has reached its spending cap. Ask whoever runs it to raise the cap.",
  context_length_exceeded: "This is too long for the model. Ask for less at a time.",
};
const UNREACHABLE = "The server cannot be reached. Check that parl serve is running, then try again. Your tables are kept.";
const SILENT = "The server has stopped answering. Cancel, and check that parl serve is running.";

class Refused extends Error {
  constructor({ message, code, type }) {
    const next = type === "server_error" ? " Try again, and if it goes on, look in the server's log." : "";
    super(ADVICE[code] ?? `${message[0].toUpperCase()}${message.slice(1)}.${next}`);
    this.code = code;
  }
}

class Unreachable extends Error {
  message = UNREACHABLE;
}

// A browser reports any trouble with the network as a TypeError.
const overTheNetwork = (promise) =>
  promise.catch((error) => Promise.reject(error instanceof TypeError ? new Unreachable() : error));

async function post(route, body = {}, signal = null) {
  if (/[^\x20-\x7e]/.test(session.key)) throw new Refused({ code: "invalid_api_key" }); // no header can hold it
  const headers = { "content-type": "application/json", ...(session.key && { authorization: `Bearer ${session.key}` }) };
  const response = await overTheNetwork(fetch(`page/${route}`, { method: "POST", headers, body: JSON.stringify(body), signal }));
  if (response.ok) return response;
  const refusal = (await response.json().catch(() => null))?.error;
  throw new Refused(refusal ?? { message: `the server gave status ${response.status}`, type: "server_error" });
}

const call = async (...request) => overTheNetwork((await post(...request)).json());

// The events of a question, up to its last, which has a `stop`.
async function* eventsOf(route, body, signal, onSilence) {
  let reader, watchdog = setTimeout(onSilence, SILENCE_MS);
  try {
    reader = (await post(route, body, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", read; !(read = await overTheNetwork(reader.read())).done; ) {
      clearTimeout(watchdog);
      watchdog = setTimeout(onSilence, SILENCE_MS);
      const lines = read.value.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop();
      for (const event of lines.filter(Boolean).map((line) => JSON.parse(line.slice("data: ".length)))) {
        if (event.error) throw new Refused(event.error);
        yield event;
        if (event.stop) return;
      }
    }
    throw new Unreachable();
  } finally {
    clearTimeout(watchdog);
    reader?.cancel().catch(() => {});
  }
}

async function download(name, table, format) {
  const href = URL.createObjectURL(await overTheNetwork((await post("download", { table, format })).blob()));
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
