import { absolutePath } from "../load/paths.ts";
import { sortedSet } from "../records.ts";
import { decodeText, readBytes } from "../text/read-file.ts";
import type { ServiceContext } from "./context.ts";

/** Compose gives a seccomp profile's path, but the engine expects its content. */
export function securityOptionsOf({ project, name, service, report }: ServiceContext): string[] {
  const options = (service.security_opt ?? []).map((option, i) => {
    const [, profile] = /^seccomp[=:](.+)/.exec(option) ?? [];
    if (profile === undefined || profile === "unconfined" || profile === "builtin") return option;
    const here = report.at("security_opt", i);
    const path = absolutePath(profile, project.fileContextOf("services", name).folder);
    const text = decodeText(readBytes(path, here), path, here);
    project.budget.spendOnCopy(text, here);
    try {
      return `seccomp=${JSON.stringify(JSON.parse(text))}`;
    } catch {
      return here.fail(`${path} is not a seccomp profile: expected JSON`);
    }
  });
  return sortedSet(options);
}
