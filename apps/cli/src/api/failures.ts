import { existsSync } from "node:fs";
import { ApiError, NoAnswerError, type Problem } from "@baton/api/client";
import { tokenPath } from "@baton/api/token-file";
import { describeNetworkError } from "@baton/core/findings";
import { CliError, MissingImagesError, nameKinds, UnknownNameError } from "../cli-error.ts";
import { selectContext } from "../contexts/select.ts";
import { dataDir } from "../data-dir.ts";
import { isSshUrl } from "../ssh/address.ts";
import { apiUrl } from "./connect.ts";

/** Problem codes that exit with 2. Any other is caused by the state of the cluster, and exits with 1. */
const badInput = new Set(["invalid", "not-found", "malformed", "too-large"]);

/** An earlier API sends no `details`. */
export function refusalError(code: string, message: string, details: Problem["refusalDetails"]): CliError {
  if (details?.images) return new MissingImagesError(message, details.images, details.code === "images-wanted");
  const kind = nameKinds.find((one) => details?.code === `no-such-${one}`);
  if (kind && details?.name) return new UnknownNameError(message, { kinds: [kind], name: details.name });
  return new CliError(message, badInput.has(code) ? 2 : 1);
}

export const isNotFound = (error: unknown): boolean => error instanceof ApiError && error.problem.code === "not-found";

/** The system's word for why no answer came, such as ECONNREFUSED. */
export const systemCodeOf = (error: unknown): string | undefined =>
  error instanceof NoAnswerError ? (error.cause as NodeJS.ErrnoException).code : undefined;

function tokenError(env: NodeJS.ProcessEnv): CliError {
  const { name, url } = selectContext(env);
  if (!env.BATON_TOKEN && name !== undefined) {
    return new CliError(
      `Baton refused the token of the context ${name}.`,
      1,
      "Run baton setup on its host again, or set BATON_TOKEN.",
    );
  }
  if (!env.BATON_TOKEN && isSshUrl(url)) {
    return new CliError(
      `There is no token for ${url}, and this user cannot read the server's own.`,
      1,
      "Set BATON_TOKEN, or save a context with baton setup.",
    );
  }
  const path = tokenPath(dataDir(env));
  const what = existsSync(path) ? `Baton refused the token in ${path}.` : `There is no token in ${path}.`;
  return env.BATON_TOKEN
    ? new CliError(
        "Baton refused BATON_TOKEN: it is wrong, revoked or expired.",
        1,
        "Set it to a token of this server's.",
      )
    : new CliError(what, 1, "Set BATON_TOKEN to the server's token, or BATON_DATA_DIR to its data folder.");
}

/** Returns nothing for an error that no user should see: a bug. */
export function asCliError(error: unknown, env: NodeJS.ProcessEnv = process.env): CliError | undefined {
  if (error instanceof CliError) return error;
  if (error instanceof NoAnswerError) {
    if (error.cause instanceof CliError) return error.cause;
    const cause =
      describeNetworkError({ code: systemCodeOf(error), message: error.message }) ?? error.message.split("\n")[0];
    if (isSshUrl(apiUrl(env))) {
      return new CliError(`The connection to Baton at ${apiUrl(env)} broke: ${cause}.`, 1, "Check that it runs.");
    }
    const isRefused = systemCodeOf(error) === "ECONNREFUSED";
    if (/CERT|SIGNATURE/.test(systemCodeOf(error) ?? "")) {
      const next = "If an authority of your own signed it, set NODE_EXTRA_CA_CERTS to that authority's PEM file.";
      return new CliError(`The certificate of ${apiUrl(env)} is not trusted: ${error.message}.`, 1, next);
    }
    if (systemCodeOf(error) === "EPROTO")
      return new CliError(`${apiUrl(env)} does not speak TLS.`, 1, "Check BATON_URL's port, or begin it with http://.");
    if (systemCodeOf(error) === "ECONNRESET" && /^http:/i.test(apiUrl(env))) {
      const next = "Check that it runs. If it serves TLS, begin BATON_URL with https://.";
      return new CliError(`Cannot reach Baton at ${apiUrl(env)}: it closed the connection.`, 1, next);
    }

    const next = isRefused ? 'Start it with "baton serve", or set' : "Check that it runs, and check";
    return new CliError(`Cannot reach Baton at ${apiUrl(env)}: ${cause}.`, 1, `${next} BATON_URL.`);
  }
  if (!(error instanceof ApiError)) return undefined;
  const { code, detail, refusalDetails } = error.problem;
  if (code === "unauthorized") return tokenError(env);
  if (code === "not-baton") return new CliError(detail, 1, `Check BATON_URL, which is ${apiUrl(env)}.`);
  return refusalError(code, detail, refusalDetails);
}
