// Solves a DIMACS file through a daemon, following protocol/README.md.
// Usage: npm install && node solve.mjs ENDPOINT FILE
import { createHash, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { Dealer } from "zeromq";

const [endpoint, name] = process.argv.slice(2);
const input = readFileSync(name);
// The daemon sends a beat several times a second while a job waits, so silence means an outage.
const socket = new Dealer({ linger: 0, receiveTimeout: 10_000 });
const send = (header, ...frames) => socket.send([JSON.stringify({ v: 1, ...header }), ...frames]);
socket.connect(endpoint);

let limits;
await send({ type: "hello" });
for (;;) {
  const [first, ...frames] = await socket.receive();
  const header = JSON.parse(first);
  if (header.type === "welcome") {
    limits = header.limits;
    const submit = { type: "submit", job: randomUUID(), kind: "solve", name, timeout: 60 };
    const sha256 = createHash("sha256").update(input).digest("hex");
    if (input.length <= limits.inline_bytes) await send(submit, input);
    else await send({ ...submit, sha256, size: input.length });
  } else if (header.type === "fetch") {
    await send({ ...header, type: "chunk" }, input.subarray(header.offset, header.offset + limits.chunk_bytes));
  } else if (header.status === "sat") {
    const bits = frames[header.frames.indexOf("model")];
    const literal = (_, i) => ((bits[i >> 3] >> (i & 7)) & 1 ? i + 1 : -(i + 1));
    console.log(`s SATISFIABLE\nv ${[...Array.from({ length: header.variables }, literal), 0].join(" ")}`);
    process.exitCode = 10;
    break;
  } else if (header.status === "unsat") {
    console.log("s UNSATISFIABLE");
    process.exitCode = 20;
    break;
  } else if (header.type === "result" || header.type === "error") {
    console.error(header.message);
    process.exitCode = 16;
    break;
  }
}
socket.close();
