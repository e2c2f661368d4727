import { execFileSync } from "node:child_process";
import { blobsOf, certificates, deliveries, routes } from "@baton/store";
import { expect, test } from "vitest";
import { expectProblem, startCluster } from "../../../api/src/testing/cluster.ts";
import { alertOnCertificates } from "./certificates.ts";

const DAY_MS = 86_400_000;

function certificateFor(days) {
  const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "/dev/null"];
  return execFileSync("openssl", ["req", "-x509", ...key, "-subj", "/CN=a", "-days", `${days}`], { stdio: "pipe" });
}

test("the webhook, doctor and the list agree on certificates, and each problem is sent once", async () => {
  const { store, client, request } = await startCluster();
  const put = (collection, id, value) => store.documents.transact((one) => one.put(collection, id, value));
  const failure = { count: 1, message: "no such name", retryAt: store.now() + DAY_MS };
  const hosts = [
    { host: "late.test", tls: "auto" },
    { host: "own.test", tls: { certificate: { blob: "own" } } },
    { host: "short.test", tls: "auto" },
  ];
  await put(routes, "shop_web", { service: "shop_web", stack: "shop", ports: [], routes: hosts });
  await put(blobsOf("shop"), "own", store.vault.seal(certificateFor(90)));
  await put(certificates, "late.test", { host: "late.test", failure });
  await put(certificates, "unrouted.test", { host: "unrouted.test", failure });
  await put(certificates, "short.test", { host: "short.test", issued: { chain: certificateFor(6).toString() } });
  const sentAfter = async (days) => {
    const now = store.now() + days * DAY_MS;
    await alertOnCertificates(Object.create(store, { now: { value: () => now } }));
    const sent = await store.documents.list(deliveries);
    await store.documents.transact((one) => sent.forEach(({ id }) => one.delete(deliveries, id)));
    return sent.map(({ notice }) => `${notice.type} ${notice.data.host}`);
  };

  expect(await sentAfter(0)).toEqual(["certificate.failed late.test"]);
  expect(await sentAfter(4)).toEqual([]);
  expect(await sentAfter(5.5)).toEqual(["certificate.expiring short.test"]);
  expect(await sentAfter(75)).toEqual([]);
  expect(await sentAfter(77)).toEqual(["certificate.expiring own.test"]);

  expect((await client.certificates()).map(({ host, source }) => `${host} ${source}`)).toEqual([
    "late.test auto",
    "own.test own",
    "short.test auto",
  ]);
  const checkup = await (await request("GET", "/v1/checkup")).text();
  expect([checkup.includes("late.test failed"), checkup.includes("unrouted.test")]).toEqual([true, false]);
  await expectProblem(request("POST", "/v1/stacks/other/certificates/late.test/retry"), 404, "not-found");
  await client.retryCertificate("shop", "late.test");
  expect((await store.documents.get(certificates, "late.test")).failure.retryAt).toBe(0);
});
