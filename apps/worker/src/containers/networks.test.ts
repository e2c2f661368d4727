import { Template } from "@baton/core";
import { expect, test } from "vitest";
import { attachmentsOf } from "./networks.ts";

test("a task with a mac_address has its names on its first network from the start, so it never rejoins that", () => {
  const [macAddress, networks] = ["02:00:00:00:00:01", [{ name: "shop_front" }, { name: "shop_back" }]];
  const template = Template.parse({ image: "app:1", networks, networking: "bridge", options: { macAddress } });
  const task: any = { stack: "shop", service: "shop_web", template, wiring: { movesNames: true } };

  const [, front, back] = attachmentsOf(task, { named: false });

  expect(front).toMatchObject({ network: "shop_front", macAddress, aliases: expect.arrayContaining(["web"]) });
  expect(front).toEqual(attachmentsOf(task, { named: true })[1]);
  expect(back).toEqual({ network: "shop_back", aliases: [] });
});
