import { createCipheriv, createDecipheriv, createHmac, hkdfSync, randomBytes } from "node:crypto";
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Content, FixableError } from "@baton/core";
import { blobsOf } from "./collections.ts";
import type { Documents } from "./documents.ts";
import { checkSecretKey, type StoreSettings } from "./settings.ts";

const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/** Something encrypted cannot be read here. A retry will not help. */
export class VaultError extends FixableError {}

interface Keys {
  id: string;
  cipher: Buffer;
  digest: Buffer;
}

function deriveKeys(secret: string): Keys {
  const derive = (purpose: string): Buffer => Buffer.from(hkdfSync("sha256", secret, "baton", purpose, 32));
  return { id: derive("id").toString("hex", 0, 4), cipher: derive("cipher"), digest: derive("digest") };
}

/** A hard link is atomic and fails if the file exists, so processes that start together get the same key. */
function createKeyFile(dataDir: string, path: string): void {
  mkdirSync(dataDir, { recursive: true, mode: 0o700 });
  const draft = `${path}.${process.pid}`;
  writeFileSync(draft, `${randomBytes(32).toString("hex")}\n`, { mode: 0o600, flush: true });
  try {
    linkSync(draft, path);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  } finally {
    rmSync(draft);
  }
}

/** Encrypts what goes into Redis with a key that never does. */
export class Vault {
  readonly #dataDir: string;
  readonly #documents: Documents;
  #keys: Keys | undefined;

  constructor({ dataDir, secretKey }: StoreSettings, documents: Documents) {
    checkSecretKey(secretKey);
    this.#dataDir = dataDir;
    this.#documents = documents;
    this.#keys = secretKey ? deriveKeys(secretKey.trim()) : undefined;
  }

  seal(plain: Buffer | string): string {
    const keys = this.#loadKeys({ create: true })!;
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv("aes-256-gcm", keys.cipher, nonce);
    const body = Buffer.concat([cipher.update(plain), cipher.final()]);
    return `1.${keys.id}.${Buffer.concat([nonce, cipher.getAuthTag(), body]).toString("base64")}`;
  }

  /** Seals each value as JSON. */
  sealEach(values: Record<string, object>): Record<string, string> {
    return Object.fromEntries(Object.entries(values).map(([key, value]) => [key, this.seal(JSON.stringify(value))]));
  }

  unseal(sealed: string): Buffer {
    const [, keyId, text = ""] = sealed.split(".");
    const keys = this.#loadKeys({ create: false });
    if (!keys || keys.id !== keyId) {
      throw new VaultError(
        "A secret was encrypted with a key that this process does not have.",
        "Give every Baton process the same BATON_SECRET_KEY: the text of the file secret-key in the API's data folder.",
      );
    }
    const bytes = Buffer.from(text, "base64");
    try {
      const decipher = createDecipheriv("aes-256-gcm", keys.cipher, bytes.subarray(0, NONCE_BYTES));
      decipher.setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
      return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), decipher.final()]);
    } catch {
      throw new VaultError("A secret in Redis is damaged.", "Deploy or create it again.");
    }
  }

  /** Keyed, so that it cannot be used to guess a short secret. */
  digest(plain: Buffer | string): string {
    return createHmac("sha256", this.#loadKeys({ create: true })!.digest)
      .update(plain)
      .digest("hex");
  }

  /** The bytes of a stored spec's content. */
  async read(stack: string, content: Content): Promise<Buffer> {
    const sealed = "blob" in content ? await this.#documents.get(blobsOf(stack), content.blob) : undefined;
    if (sealed === undefined)
      throw new VaultError(`A secret or config of ${stack} is not in Redis.`, "Deploy the stack again.");
    return this.unseal(sealed);
  }

  #loadKeys({ create }: { create: boolean }): Keys | undefined {
    if (this.#keys) return this.#keys;
    const path = join(this.#dataDir, "secret-key");
    if (!existsSync(path)) {
      if (!create) return undefined;
      createKeyFile(this.#dataDir, path);
    }
    return (this.#keys = deriveKeys(readFileSync(path, "utf8").trim()));
  }
}
