// `npm run bench:wake`: the time to a first answer, beside the bare engine. docs/performance.md has the method.
import { expect, test } from "vitest";
import { appImage, appService, freePort, localEngine, request, sleep, succeeds, until } from "../bed/index.ts";
import { createBare, removeBare, startBare, untilAnswer } from "./bare.ts";
import { startBatonOnDisk } from "./on-disk.ts";
import { median, printTable, timed } from "./table.ts";

const ROUNDS = 11;
const WARM_UP_ROUNDS = 2;
/** Or the engine's clearing up after a stop would be timed too. */
const REST_MS = 500;

test("wake", async () => {
  const [baton, { docker }] = await Promise.all([startBatonOnDisk(), localEngine(), appImage()]);
  const bareTimes = {
    async stop(): Promise<number> {
      const container = await createBare(docker, { VERSION: "bare" });
      await sleep(REST_MS);
      return timed(() => startBare(container, 5)).finally(() => removeBare(container));
    },
    async pause(): Promise<number> {
      const container = await createBare(docker, { VERSION: "bare" });
      const address = await startBare(container, 5);
      await container.pause();
      await sleep(REST_MS);
      return timed(() => container.unpause().then(() => untilAnswer(address, 1))).finally(() => removeBare(container));
    },
  };

  const rows: (string | number)[][] = [["From", "Baton ms", "Bare engine ms", "Ratio"]];
  for (const [mode, resting] of [
    ["stop", "created"],
    ["pause", "paused"],
  ] as const) {
    const port = await freePort();
    const settings = { ready: { http: "/health", port: 80 }, autoscale: { max: 1, idle: "1s", sleep: mode } };
    await succeeds(baton.deploy(mode, { web: appService({ VERSION: mode }, { port, "x-baton": settings }) }));
    const states = async (): Promise<string> =>
      (await docker.listContainers({ all: true, filters: { name: [`${mode}_web`] } })).map(({ State }) => State).join();
    const samples: { own: number; bare: number }[] = [];
    for (let round = 0; round < WARM_UP_ROUNDS + ROUNDS; round++) {
      await until("sleep", async () => (await states()) === resting);
      const bare = await bareTimes[mode]();
      await sleep(REST_MS);
      const own = await timed(async () => expect(await request(port)).toMatchObject({ version: mode }));
      if (round >= WARM_UP_ROUNDS) samples.push({ own, bare });
    }
    const [own, bare] = [median(samples.map((sample) => sample.own)), median(samples.map((sample) => sample.bare))];
    rows.push([mode, own.toFixed(0), bare.toFixed(0), (own / bare).toFixed(2)]);
  }
  printTable(`First answer after sleep, medians of ${ROUNDS}`, rows);
});
