import { Client } from "@baton/api/client";
import { createContext } from "preact";
import { useContext } from "preact/hooks";

export interface Session {
  client: Client;
  signOut(reason?: string): void;
}

export const SessionContext = createContext<Session | undefined>(undefined);
export const useSession = (): Session => useContext(SessionContext)!;

/** Relative to the page, so that it also works behind a proxy under a path. */
export const connect = (token: string): Client => new Client({ url: new URL(".", location.href).href, token });

const KEY = "baton-token";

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
