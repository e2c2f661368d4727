import { expect, test } from "vitest";
import { network, node, spec, volume } from "../../testing/fixtures.ts";
import { World } from "../../testing/world.ts";

const onPort = (published) => ({ hostPorts: [{ published, target: 80 }] });
const cpus = (count) => ({ reservations: { nanoCpus: count * 1e9 } });
const at = (last) => ({ networks: [{ name: "shop_default", address: `10.1.0.${last}` }] });
const uses = (template, rest = {}) => spec("v1", { template, ...rest });
const after = (name) => ({ dependsOn: { [name]: "healthy" } });
const on = (value) => ({ placement: { constraints: [{ attribute: "node.hostname", equals: true, value }] } });
const startFirst = { update: { order: "start-first" } };
const ports = { a: uses(onPort(1)), b: uses(onPort(2)) };
const swapped = { a: uses(onPort(2)), b: uses(onPort(1)) };
const cluster = (size) => new World(...Array.from({ length: size }, (_, i) => node(`n${i + 1}`)));

// Each node has two CPUs.
test.each([
  ["swapped host ports", 1, ports, swapped, /shop_a needs host port 2.*shop_b.*wait for one another/],
  ["a port of a dependent", 1, ports, { a: uses(onPort(2)), b: uses(onPort(3), after("a")) }, /wait for one another/],
  [
    "a port of an indirect dependent",
    1,
    { ...ports, c: uses({}, after("a")) },
    { a: uses(onPort(2)), c: uses({}, after("a")), b: uses(onPort(3), after("c")) },
    /wait for one another/,
  ],
  [
    "a reservation that is freed only after the job that needs it",
    1,
    { a: uses(cpus(2)) },
    { a: uses(cpus(1)), migrate: uses(cpus(1), { job: true }) },
    /shop_migrate needs reservations.cpus.*shop_a/,
  ],
  ["a reservation of a pruned service", 1, { a: uses(cpus(2)) }, { b: uses(cpus(1)) }, /shop_a would be pruned/],
  ["an address of a pruned service", 1, { a: uses(at(2)) }, { b: uses(at(2)) }, /10.1.0.2.*shop_a/],
  ["an address of a dependent", 1, { a: uses(at(2)) }, { b: uses(at(2)), a: uses(at(3), after("b")) }, /held by/],
  ["one address twice", 1, ports, { a: uses(at(2)), b: uses(at(2)) }, /and so does shop_b/],
  ["one host port twice", 1, { a: uses({}) }, { a: uses(onPort(1)), b: uses(onPort(1)) }, /together.*host port 1/],
  ["reservations that add up", 1, ports, { a: uses(cpus(1.5)), b: uses(cpus(1)) }, /together.*cpus/],
  ["more replicas than ports", 2, ports, { a: uses(onPort(1), { replicas: 3 }) }, /3 tasks.*room for 2.*host port/],
  ["more replicas than the cap", 2, ports, { a: uses({}, { replicas: 3, placement: { maxPerNode: 1 } }) }, /max_rep/],
  ["a global task too large", 2, ports, { c: uses(cpus(3), { mode: "global" }) }, /room for 0/],
  [
    "more replicas than a bridge's node takes",
    2,
    ports,
    { a: uses({ ...network, ...onPort(1) }, { replicas: 2 }), b: uses(network) },
    /bridge network/,
  ],
  [
    "a port that is taken beside a shared volume",
    2,
    { a: uses({ ...volume, ...onPort(1) }) },
    { a: uses({ ...volume, ...onPort(1) }), b: uses({ image: "other:1", ...volume, ...onPort(1) }) },
    /room for 0/,
  ],
  ["no room to overlap", 1, { a: uses(cpus(2)) }, { a: uses(cpus(1), startFirst) }, /start-first/],
  ["constraints that no node meets", 2, ports, { a: uses({}, on("n3")) }, /No node meets/],
  ["constraints away from the data", 2, { a: uses(volume) }, { a: uses(volume, on("n2")) }, /data on n1/],
])("%s: refused, and nothing changes", (_, size, before, next, message) => {
  const world = cluster(size).run(before);
  expect(world.deploy(next, { prune: true })).toMatchObject({ refusal: { message: expect.stringMatching(message) } });
  expect(world.releases).toMatchObject([{ state: "succeeded" }]);
});

test.each([
  ["swapped host ports with a node to spare", 2, ports, swapped],
  ["a port that its holder gives up", 1, ports, { a: uses(onPort(2)), b: uses(onPort(3)) }],
  ["a port of a dependency", 1, ports, { a: uses(onPort(2), after("b")), b: uses(onPort(3)) }],
  ["one host port on two nodes", 2, { a: uses({}) }, { a: uses(onPort(1)), b: uses(onPort(1)) }],
  ["a reservation that shrinks", 1, { a: uses(cpus(2)) }, { a: uses(cpus(1)), b: uses(cpus(1)) }],
  [
    "room that scaling down frees",
    1,
    { a: uses(cpus(1), { replicas: 2 }) },
    { a: uses(cpus(0.5), { replicas: 1, ...startFirst }), b: uses(cpus(1)) },
  ],
  ["an address of a dependency", 1, { a: uses(at(2)) }, { a: uses(at(3)), b: uses(at(2), after("a")) }],
  ["no replicas and no node", 1, ports, { a: uses({}, { replicas: 0, ...on("n3") }) }],
])("%s: rolled out", (_, size, before, next) => {
  expect(cluster(size).run(before).run(next).release).toMatchObject({ number: 2, state: "succeeded" });
});

test("a renamed database inherits the port, address and reservation of its old name", () => {
  const db = uses({ ...volume, ...onPort(1), ...at(2), ...cpus(2) });
  const world = cluster(1).run({ db });
  world.deploy({ postgres: db }, { prune: true });
  expect(world.settle().release).toMatchObject({ number: 2, state: "succeeded" });
});

test("a drained node counts as room, and a job's replicas may take turns", () => {
  const world = cluster(2).setNode("n2", { availability: "drain" });
  const services = { a: uses(onPort(1), { replicas: 2 }), job: uses(cpus(2), { job: true, replicas: 5 }) };
  expect(world.deploy(services).outcome).toBe("accepted");
});
