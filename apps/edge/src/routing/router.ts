import type { HttpRoute } from "@baton/core";
import { wildcardOf } from "./paths.ts";

export type Rule = Pick<HttpRoute, "host" | "path" | "match">;

/** The routes of one host. A lookup costs one step for each length of prefix, however many routes there are. */
class Paths<Value> {
  readonly #exact = new Map<string, Value>();
  readonly #prefixes = new Map<string, Value>();
  #lengths: number[] = [];

  add({ path, match }: Rule, value: Value): void {
    if (match === "exact") return void this.#exact.set(path, value);
    const bare = path.endsWith("/") ? path.slice(0, -1) : path;
    if (match === "prefix" && !this.#exact.has(bare)) this.#exact.set(bare, value);
    const prefix = match === "prefix" ? `${bare}/` : path;
    this.#prefixes.set(prefix, value);
    if (!this.#lengths.includes(prefix.length))
      this.#lengths = [...this.#lengths, prefix.length].toSorted((a, b) => b - a);
  }

  find(path: string): Value | undefined {
    const exact = this.#exact.get(path);
    if (exact) return exact;
    for (const length of this.#lengths) {
      const value = length <= path.length ? this.#prefixes.get(path.slice(0, length)) : undefined;
      if (value) return value;
    }
    return undefined;
  }
}

/** An exact host comes before a wildcard, and that before any host. Within a host, the longest path wins. */
export class Router<Value> {
  readonly #hosts = new Map<string, Paths<Value>>();
  readonly #anyHost = new Paths<Value>();

  add(rule: Rule, value: Value): void {
    const paths = rule.host === undefined ? this.#anyHost : (this.#hosts.get(rule.host) ?? new Paths<Value>());
    if (rule.host !== undefined) this.#hosts.set(rule.host, paths);
    paths.add(rule, value);
  }

  find(name: string, path: string): Value | undefined {
    return (
      this.#hosts.get(name)?.find(path) ?? this.#hosts.get(wildcardOf(name))?.find(path) ?? this.#anyHost.find(path)
    );
  }
}
