import { BlockList } from "node:net";
import fc from "fast-check";
import { expect, test } from "vitest";
import { chooseSubnet, isUsablePool, layoutOf } from "./subnets.ts";

test("whatever the names, each half of a pool fills with distinct subnets and is then full", () => {
  const names = fc.array(fc.string(), { minLength: 5, maxLength: 5 });
  fc.assert(
    fc.property(names, fc.boolean(), (all, overlay) => {
      const taken: string[] = [];
      for (const name of all) taken.push(chooseSubnet(name, "192.168.0.0/19", overlay, taken) ?? "full");
      const thirds = overlay ? [16, 20, 24, 28] : [0, 4, 8, 12];
      expect(taken.pop()).toBe("full");
      expect(new Set(taken)).toEqual(new Set(thirds.map((third) => `192.168.${third}.0/22`)));
    }),
  );
});

test("a subnet depends on the name alone, until an address or a block is in its way", () => {
  const choose = (taken: string[]) => chooseSubnet("shop_default", "10.208.0.0/12", false, taken);
  const first = choose([])!;
  expect(choose(["172.17.0.0/16", "fd00::/64", "web1.example.com"])).toBe(first);
  const { gateway } = layoutOf(first);
  const [address, bits] = choose([gateway])!.split("/");
  const next = new BlockList();
  next.addSubnet(address!, Number(bits));
  expect(next.check(gateway)).toBe(false);
  expect(choose(["10.0.0.0/8"])).toBeUndefined();
});

test("the assignable addresses end where the engine's begin", () => {
  expect(layoutOf("10.208.4.0/22")).toEqual({
    gateway: "10.208.4.1",
    assignable: { first: "10.208.4.2", count: 254 + 256 + 256 },
    engineRange: "10.208.7.0/24",
  });
});

test("a pool needs room for a bridge and an overlay", () => {
  const pools = ["10.0.0.0/21", "10.0.0.0/22", "10.0.0.0", "fd00::/8", "10.0.0.0/x", ""];
  expect(pools.filter(isUsablePool)).toEqual(["10.0.0.0/21"]);
});
