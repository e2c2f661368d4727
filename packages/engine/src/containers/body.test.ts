import { expect, test } from "vitest";
import { containerRequest } from "../testing/contract.ts";
import { containerBody } from "./body.ts";

const body = (template: object, api: number, more = {}): any =>
  JSON.parse(JSON.stringify(containerBody(containerRequest("web", { image: "app", ...template }, more), api)));

test("the settings that depend on a host's kernel or storage are passed on", () => {
  const options = {
    storageOptions: { size: "1G" },
    oomKillDisable: true,
    pidsLimit: 50,
    cpuShares: 512,
    cpuPeriod: 50_000,
    cpuQuota: 25_000,
    cpuset: "0-1",
    memorySwapBytes: -1,
    memorySwappiness: 0,
    securityOpt: ["systempaths=unconfined", "label=disable"],
  };
  const mounts = [{ type: "bind", source: "/a", target: "/b", readOnly: true, selinux: "Z", propagation: "rslave" }];
  expect(body({ options, mounts, reservations: { memoryBytes: 1e8 } }, 41).HostConfig).toMatchObject({
    StorageOpt: { size: "1G" },
    OomKillDisable: true,
    PidsLimit: 50,
    CpuShares: 512,
    CpuPeriod: 50_000,
    CpuQuota: 25_000,
    CpusetCpus: "0-1",
    MemorySwap: -1,
    MemorySwappiness: 0,
    MemoryReservation: 1e8,
    SecurityOpt: ["label=disable"],
    MaskedPaths: [],
    Binds: ["/a:/b:ro,Z,rslave"],
  });
});

test("each API version gets the fields that it knows", () => {
  const MacAddress = "02:00:00:00:00:07";
  const template = { healthcheck: { startIntervalMs: 5 }, options: { macAddress: MacAddress } };
  const attachments = ["edge", "shop"].map((network) => ({ network, aliases: [] }));
  const [old, modern] = [41, 52].map((api) => body(template, api, { attachments }));
  expect([old.MacAddress, old.Healthcheck]).toEqual([MacAddress, {}]);
  expect(old.NetworkingConfig.EndpointsConfig).toEqual({ edge: { Aliases: [] } });
  expect([modern.MacAddress, modern.Healthcheck]).toEqual([undefined, { StartInterval: 5e6 }]);
  expect(modern.NetworkingConfig.EndpointsConfig).toEqual({
    edge: { Aliases: [], MacAddress, GwPriority: 1 },
    shop: { Aliases: [] },
  });
});

test("a subpath is refused by an engine that would mount the whole volume", () => {
  const mounts = [{ type: "volume", source: "data", target: "/data", subpath: "db", driverOptions: { type: "nfs" } }];
  expect(() => body({ mounts }, 44)).toThrow("Docker 26");
  expect(body({ mounts }, 45).HostConfig.Mounts[0].VolumeOptions).toEqual({
    Subpath: "db",
    DriverConfig: { Name: "local", Options: { type: "nfs" } },
  });
});

test("Baton's labels and pin win over the file's", () => {
  const labels = { web: "no", "baton.files": "x", "baton.files-carrier": "x", "baton.published-on": "x", own: "1" };
  const { Image, Labels } = body({ labels, pinnedImage: "app@sha256:1" }, 41);
  expect({ Image, Labels }).toEqual({ Image: "app@sha256:1", Labels: { web: "yes", own: "1" } });
});

test("routed ports are not published unless an address is given", () => {
  expect(body({ routedPorts: [80] }, 41).HostConfig.PortBindings).toEqual({});
});
