import { Client } from "@baton/api/client";
import { createContext } from "preact";
import { useContext } from "preact/hooks";

export interface Session {
  client: Client;
  signOut(reason?: string): void;
}

export const SessionContext = createContext<Session | undefined>(undefined);
export const useSession = (): Session => useContext(SessionContext)!;

/** Where the dashboard and the API are served, which behind a proxy may be under a path. This script is in `assets/`. */
export const baseUrl = new URL("..", import.meta.url);

export const connect = (token: string): Client => new Client({ url: baseUrl.href, token });

/** Two Batons may be served under two paths of one host, and neither may be sent the other's token. */
const KEY = `baton-token${baseUrl.pathname.slice(0, -1)}`;

/** It lasts as long as the tab. Where the browser forbids storage, it lasts until a reload. */
export const storedToken = {
  read(this: void): string | undefined {
    try {
      return sessionStorage.getItem(KEY) ?? undefined;
    } catch {
      return undefined;
    }
  },
  write(token: string | undefined): void {
    try {
      if (token === undefined) sessionStorage.removeItem(KEY);
      else sessionStorage.setItem(KEY, token);
    } catch {
      // The page keeps it in memory too.
    }
  },
};
