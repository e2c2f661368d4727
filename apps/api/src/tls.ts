import { readFileSync } from "node:fs";
import type { Server } from "node:https";
import { createSecureContext } from "node:tls";
import { systemReason } from "@baton/store/system-errors";
import type { Logger } from "pino";

const REREAD_EVERY_MS = 60_000;

export interface TlsFiles {
  cert: string;
  key: string;
}

export function readKeyPair(files: TlsFiles): { cert: Buffer; key: Buffer } {
  const read = (path: string, variable: string): Buffer => {
    try {
      return readFileSync(path);
    } catch (error) {
      // The value is not repeated: a common slip is to give the key itself in place of its path.
      const { code } = error as NodeJS.ErrnoException;
      throw new Error(
        `${variable} names no file that can be read (${systemReason(code)}). Give the path of a PEM file.`,
      );
    }
  };
  const pair = { cert: read(files.cert, "BATON_API_TLS_CERT"), key: read(files.key, "BATON_API_TLS_KEY") };
  try {
    createSecureContext(pair);
  } catch (error) {
    const { reason = "not PEM" } = error as { reason?: string };
    throw new Error(
      `BATON_API_TLS_CERT and BATON_API_TLS_KEY are not a certificate and its key (${reason}). Give PEM files, with no passphrase.`,
      { cause: error },
    );
  }
  return pair;
}

/** Reloads the certificate and key. While they do not match, as during a renewal, the last good pair stays in use. */
export function followRenewals(server: Server, files: TlsFiles, log: Logger): void {
  const timer = setInterval(() => {
    try {
      server.setSecureContext(readKeyPair(files));
    } catch (error) {
      log.warn((error as Error).message);
    }
  }, REREAD_EVERY_MS).unref();
  server.on("close", () => clearInterval(timer));
}
