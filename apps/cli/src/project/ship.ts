import { on } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type Client, type ShipmentHead, type ShipmentMessage, type ShipmentOffer } from "@baton/api/client";
import { byteSize, type Constraint, duration, type HeldLayer } from "@baton/core";
import { EngineError, Spool } from "@baton/engine/archive";
import type { WebSocket } from "ws";
import { keepAlive, openSocket } from "../api/attach.ts";
import { retryBriefly } from "../api/retries.ts";
import { CliError } from "../cli-error.ts";
import { printNote } from "../terminal/output.ts";
import { type Cargo, gzipped } from "./cargo.ts";
import { Progress } from "./progress.ts";

const TRIES = 3;
const RETRY_MS = 1000;

/** Worth another try: the API or a worker may be back, and layers that a node has lost can be sent after all. */
const passing = new Set(["not-ready", "shipping-interrupted", "shipping-refused"]);
const badInput = /^(invalid|malformed|too-large|shipment-too-large|shipped-file-refused)$/;

class ShipmentError extends CliError {
  readonly code: string;

  constructor(message: string, code: string) {
    super(message, badInput.test(code) ? 2 : 1);
    this.code = code;
  }
}

/** One try at one shipment. */
class Attempt {
  sentBytes = 0;
  hasSent = false;
  hadBase = false;
  readonly #socket: WebSocket;
  readonly #cargo: Cargo;
  readonly #progress: Progress;

  constructor(socket: WebSocket, cargo: Cargo, progress: Progress) {
    this.#socket = socket;
    this.#cargo = cargo;
    this.#progress = progress;
  }

  async run(offer: ShipmentOffer): Promise<{ pin: string; nodes: string[] }> {
    const [socket, failed] = [this.#socket, new AbortController()];
    keepAlive(socket);
    socket.send(JSON.stringify(offer));
    let sending: Promise<void> | undefined;
    try {
      for await (const [data] of on(socket, "message", { signal: failed.signal, close: ["close"] })) {
        const message = JSON.parse(String(data)) as ShipmentMessage;
        if ("done" in message) return message.done;
        if ("error" in message) throw new ShipmentError(message.error, message.code);
        if ("copying" in message) this.#progress.step(offer.name, `copying it to ${message.copying.join(", ")}`);
        // An error may come while the bytes are still going out, so this goes on reading.
        else sending = this.#send(message.send).catch((error: unknown) => failed.abort(error));
      }
    } catch (error) {
      const cause: unknown = failed.signal.reason ?? error;
      if (cause instanceof EngineError) throw new CliError(cause.message, 1);
      if (failed.signal.aborted || cause instanceof CliError) throw cause;
    } finally {
      socket.terminate();
      await sending;
    }
    throw new ShipmentError(`The connection to Baton broke while ${offer.name} was being shipped.`, "not-ready");
  }

  async #send({ variant, base, nodes }: { variant: number; base: HeldLayer[]; nodes: string[] }): Promise<void> {
    const { name } = this.#cargo;
    const spool = new Spool();
    try {
      this.hasSent = true;
      this.hadBase ||= base.length > 0;
      this.#progress.step(name, `shipping it to ${nodes.join(", ")}`);
      const { config, layers: all } = await this.#cargo.export(variant, base, spool);
      const lacking = await Promise.all(
        all
          .slice(base.length)
          .map(async (layer) => ({ ...layer, ...(!layer.isGzip && (await gzipped(layer.read!(), spool))) })),
      );
      const layers = lacking.map(({ read: _read, ...layer }) => layer);
      const aliases = all.slice(0, base.length).map(({ digest }) => digest);
      this.#socket.send(JSON.stringify({ config: config.toString("base64"), layers, aliases } satisfies ShipmentHead));
      const total = layers.reduce((sum, { size }) => sum + size, this.sentBytes);
      for (const layer of lacking) {
        for await (const chunk of layer.read!({ reuse: true })) {
          // The loop over the messages reports a connection that has ended.
          if (await new Promise((sent) => this.#socket.send(chunk, sent))) return;
          this.sentBytes += chunk.length;
          const left = this.sentBytes < total ? "" : ", which the nodes are unpacking";
          this.#progress.figure(name, `sent ${byteSize(this.sentBytes)} of ${byteSize(total)}${left}`);
        }
      }
    } finally {
      await spool.close();
    }
  }
}

/** Gets the cargo onto the nodes that meet any of the placements, and returns its pin. */
export async function ship(client: Client, stack: string, cargo: Cargo, placements: Constraint[][]): Promise<string> {
  const { kind, name, digest, variants } = cargo;
  const [began, progress] = [performance.now(), new Progress()];
  let isWhole = false;
  for (let tries = 1; ; tries++) {
    const attempt = new Attempt(await retryBriefly(() => openSocket(client.shipmentAddress(stack))), cargo, progress);
    try {
      const { pin, nodes } = await attempt.run({ kind, name, digest, variants, placements, isWhole });
      const figures = `${byteSize(attempt.sentBytes)} in ${duration(performance.now() - began)}`;
      progress.end(name, attempt.hasSent ? `Shipped ${name} to ${nodes.join(", ")}: ${figures}.` : undefined);
      return pin;
    } catch (error) {
      progress.end(name);
      if (!(error instanceof ShipmentError) || !passing.has(error.code)) throw error;
      // The node may have lost the layers that were left out, so a refusal is followed by one try with every layer.
      const isRefused = error.code === "shipping-refused";
      if (tries === TRIES || (isRefused && (isWhole || !attempt.hadBase)))
        throw new CliError(error.message, 1, "Nothing was deployed, and it is safe to run the command again.");
      printNote(`${error.message} Trying again.`);
      isWhole ||= isRefused;
      await sleep(RETRY_MS);
    }
  }
}
