// Services on one host share the cookie, so it lists one tag per service: a hash of the service, then of the task.
import { createHash } from "node:crypto";
import type { Pool, CanaryPreference } from "../balancing/pool.ts";
import type { Backend } from "../balancing/backend.ts";
import { isHttps } from "./forwarding.ts";
import { type Fields, NO_FIELDS, type Peer, type Request } from "./message.ts";

const SERVICE_CHARS = 6;
const TAG = /^[\da-f]{18}$/;
const MAX_TAGS = 16;

const tags = new WeakMap<Backend, string>();

const shortHash = (name: string, length: number): string =>
  createHash("sha256").update(name).digest("hex").slice(0, length);

/** A hash, so that every edge computes the same tag and the client learns no names from it. */
function tagOf({ state }: Pool, backend: Backend): string {
  const tag = tags.get(backend) ?? shortHash(state.service, SERVICE_CHARS) + shortHash(backend.task, 12);
  tags.set(backend, tag);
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

export function pinnedBackend(
  pool: Pool,
  request: Request,
  cookie: string,
  preference: CanaryPreference,
): Backend | undefined {
  const sent = tagsIn(request, cookie);
  return pool.state.backends.find((backend) => sent.includes(tagOf(pool, backend)) && pool.allows(backend, preference));
}

/** The Set-Cookie field that pins the client to `backend`, unless it already is. */
export function pinFields(pool: Pool, backend: Backend, request: Request, cookie: string, peer: Peer): Fields {
  const [sent, own] = [tagsIn(request, cookie), tagOf(pool, backend)];
  if (sent.includes(own)) return NO_FIELDS;
  const others = sent.filter((tag) => !tag.startsWith(own.slice(0, SERVICE_CHARS)));
  const value = [own, ...others].slice(0, MAX_TAGS).join(".");
  const secure = isHttps(request, peer) ? "; Secure" : "";
  return ["Set-Cookie", `${cookie}=${value}; Path=/; HttpOnly; SameSite=Lax${secure}`];
}
