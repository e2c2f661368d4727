import { createHash } from "node:crypto";
import type { Pool, Wish } from "../balancing/pool.ts";
import type { Target } from "../balancing/target.ts";
import { cameSecurely, type Peer } from "./forwarding.ts";
import type { Request, Response } from "./message.ts";

const tags = new WeakMap<Target, string>();

/** The same on every edge, and it tells the client nothing. */
function tagOf(target: Target): string {
  const tag = tags.get(target) ?? createHash("sha256").update(target.task).digest("hex").slice(0, 16);
  tags.set(target, tag);
  return tag;
}

/** A browser sends one for each path that has set it. */
function cookieValues({ fields }: Request, cookie: string): string[] {
  const values: string[] = [];
  for (let i = 0; i < fields.length; i += 2) {
    if (fields[i]!.toLowerCase() !== "cookie") continue;
    for (const pair of fields[i + 1]!.split(";")) {
      const [name, value = ""] = pair.trim().split("=");
      if (name === cookie) values.push(value);
    }
  }
  return values;
}

export function pinnedTarget(pool: Pool, request: Request, cookie: string, wish: Wish): Target | undefined {
  const values = cookieValues(request, cookie);
  return pool.state.targets.find((target) => values.includes(tagOf(target)) && pool.allows(target, wish));
}

export function pinTo(target: Target, request: Request, response: Response, cookie: string, peer: Peer): void {
  if (cookieValues(request, cookie).includes(tagOf(target))) return;
  const secure = cameSecurely(request, peer) ? "; Secure" : "";
  response.fields.push("Set-Cookie", `${cookie}=${tagOf(target)}; Path=/; HttpOnly; SameSite=Lax${secure}`);
}
