// Services on one host share the cookie, so it lists a tag for each: the service's mark, then its task's.
import { createHash } from "node:crypto";
import type { Pool, Wish } from "../balancing/pool.ts";
import type { Target } from "../balancing/target.ts";
import { cameSecurely, type Peer } from "./forwarding.ts";
import type { Request, Response } from "./message.ts";

const SERVICE_CHARS = 6;
const TAG = /^[\da-f]{18}$/;
const MAX_TAGS = 16;

const tags = new WeakMap<Target, string>();

const mark = (name: string, length: number): string => createHash("sha256").update(name).digest("hex").slice(0, length);

/** The same on every edge, and it tells the client nothing. */
function tagOf({ state }: Pool, target: Target): string {
  const tag = tags.get(target) ?? mark(state.service, SERVICE_CHARS) + mark(target.task, 12);
  tags.set(target, tag);
  return tag;
}

function tagsIn({ fields }: Request, cookie: string): string[] {
  const found: string[] = [];
  for (let i = 0; i < fields.length; i += 2) {
    if (fields[i]!.toLowerCase() !== "cookie") continue;
    for (const pair of fields[i + 1]!.split(";")) {
      const [name, value = ""] = pair.trim().split("=");
      if (name === cookie) found.push(...value.split(".", MAX_TAGS).filter((tag) => TAG.test(tag)));
    }
  }
  return found;
}

export function pinnedTarget(pool: Pool, request: Request, cookie: string, wish: Wish): Target | undefined {
  const sent = tagsIn(request, cookie);
  return pool.state.targets.find((target) => sent.includes(tagOf(pool, target)) && pool.allows(target, wish));
}

export function pinTo(
  pool: Pool,
  target: Target,
  request: Request,
  response: Response,
  cookie: string,
  peer: Peer,
): void {
  const [sent, own] = [tagsIn(request, cookie), tagOf(pool, target)];
  if (sent.includes(own)) return;
  const others = sent.filter((tag) => !tag.startsWith(own.slice(0, SERVICE_CHARS)));
  const value = [own, ...others].slice(0, MAX_TAGS).join(".");
  const secure = cameSecurely(request, peer) ? "; Secure" : "";
  response.fields.push("Set-Cookie", `${cookie}=${value}; Path=/; HttpOnly; SameSite=Lax${secure}`);
}
