import { addLink, Daemon, sealed, until } from "@baton/infra/bed";
import { describe, expect, onTestFinished, test } from "vitest";
import { connect, get, post } from "../testing/clients.ts";
import { edgeFor } from "../testing/edge.ts";
import { httpTask } from "../testing/tasks.ts";

const server = `require("node:http")
  .createServer((request, response) => (request.url === "/wait" ? console.log("waiting") : response.end("far")))
  .listen(80, () => console.log("listening"))`;
let hosts = 0;

/** A task on another host, behind a link that can be cut with no reset. */
async function farTask() {
  const link = await addLink(`far${++hosts}`);
  const daemon = new Daemon("far", link.inside([process.execPath, "-e", server]));
  onTestFinished(() => daemon.kill());
  await until("the task", () => daemon.output().includes("listening"));
  return { ...link, name: "far", node: "far-node", port: 80, daemon };
}

describe.runIf(sealed)("a task whose link is cut", () => {
  test("loses its GETs to another task, gets no new requests, and is used again when it is back", async () => {
    const [far, near] = [await farTask(), await httpTask()];
    const edge = await edgeFor([far, near]);
    expect([(await get(edge.port)).text, (await get(edge.port)).text]).toEqual(["far", near.name]);
    await far.cut();
    const answers = await Promise.all([1, 2, 3, 4].map(() => get(edge.port)));
    for (let i = 0; i < 4; i++) answers.push(await post(edge.port));
    expect(new Set(answers.map(({ text }) => text))).toEqual(new Set([near.name]));
    await far.mend();
    await until("an answer from it", async () => (await get(edge.port)).text === "far");
  });

  test("loses a POST that was never sent, and a plain connection, to another task", async () => {
    const [far, near] = [await farTask(), await httpTask()];
    const [web, plain] = [await edgeFor([far, near]), await edgeFor([far, near], { protocol: "tcp" })];
    await far.cut();
    expect((await Promise.all([post(web.port), get(plain.port)])).map(({ text }) => text)).toEqual([
      near.name,
      near.name,
    ]);
  });

  test("fails a POST that it had taken once its node is suspect, and the node is not reported as reached", async () => {
    const [far, near] = [await farTask(), await httpTask()];
    const edge = await edgeFor([far, near]);
    const client = await connect(edge.port, "POST /wait HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n");
    await until("the request", () => far.daemon.output().includes("waiting"));
    await far.cut();
    expect(edge.proxy.report().reached).toEqual(["far-node"]);
    await until("an answer", () => (edge.proxy.probe(["far-node", "node"]), client.text));
    expect(client.text).toContain("504");
    expect([near.requests, edge.proxy.report().reached]).toEqual([[], ["node"]]);
  });

  test("has its requests held for its replacement when it is the only one", async () => {
    const far = await farTask();
    const edge = await edgeFor([far]);
    await far.cut();
    const answer = post(edge.port);
    const near = await httpTask();
    await new Promise((resolve) => setTimeout(resolve, 3500));
    await edge.publish([near]);
    expect((await answer).text).toBe(near.name);
  });
});
