import { destination, levels, type Logger, pino } from "pino";
import { CliError } from "../cli-error.ts";

export function createLog(role: string, env: NodeJS.ProcessEnv): Logger {
  const level = env.BATON_LOG_LEVEL?.toLowerCase() || "info";
  const known = [...Object.keys(levels.values), "silent"];
  if (!known.includes(level)) {
    throw new CliError(`BATON_LOG_LEVEL is ${JSON.stringify(level)}: set it to one of ${known.join(", ")}.`, 2);
  }
  // A full disk or a closed terminal must not end the process that carries the traffic.
  const output = destination({ fd: 1, sync: true, maxLength: 1024 * 1024 }).on("error", () => {});
  return pino({ level, formatters: { level: (label) => ({ level: label }) } }, output).child({ role });
}
