// The router is one container on the host's network that may change its firewall. It keeps each service's rules in
// a file, and puts them back whenever they are flushed, also while Baton is stopped.

import { existsSync } from "node:fs";
import { REDIRECT_BLOCK } from "@baton/core";
import { runCheck } from "../containers/check.ts";
import { inspectContainer } from "../containers/inspect.ts";
import { EngineError } from "../engine.ts";
import { isRefusal, messageOf, oneLine, unreachable } from "../errors.ts";
import { Client } from "../transport/client.ts";
import { baseRoutes, baseRules, DIRECT_MARK, rulesOf, type VipRules } from "./rules.ts";
import { removedMeanwhile, removeSystemContainer, roleLabel, runSystemContainer } from "./system-container.ts";

export const routerName = "baton-vip-router";
const timeoutMs = 30_000;

/** A container outlives an upgrade, so all that may change is in the files that each update writes. */
const watchScript = `
restore() { [ ! -f /state/restore ] || flock /state bash /state/restore; }
nft monitor destroy tables | while restore; :; do read -t 5 || [ $? -gt 128 ] || sleep 1; done`;

/**
 * With `changed`, loads the rules anew, and otherwise only if they are gone. A host's firewall, such as ufw, and
 * Docker's own rules would drop the calls, and only a rule in iptables can overrule those.
 */
const restoreScript = `
cd /state
shopt -s nullglob
files=(*.rules)
accepted=(
  "INPUT -d ${REDIRECT_BLOCK}"
  "DOCKER-USER -m connmark --mark ${DIRECT_MARK}/${DIRECT_MARK}"
)
if [ \${#files[@]} -eq 0 ]; then
  for family in ip bridge; do nft delete table $family baton; done 2>/dev/null
  for rule in "\${accepted[@]}"; do iptables -w -D $rule -j ACCEPT; done 2>/dev/null
  : >wanted
else
  if [ "$1" = changed ] || ! nft list chain ip baton guard 2>/dev/null | grep -q drop; then
    cat base-rules "\${files[@]}" | nft -f - || exit
  fi
  sort -u base-routes *.routes >wanted
  [ "$1" = changed ] && cmp -s wanted applied && exit
  for rule in "\${accepted[@]}"; do iptables -w -C $rule -j ACCEPT || iptables -w -I $rule -j ACCEPT; done 2>/dev/null
fi
touch applied
{ comm -13 wanted applied | sed 's/^/route delete /'; sed 's/^/route replace /' wanted; } | ip -force -batch - 2>/dev/null
mv wanted applied`;

/**
 * Takes a time, three shared files, and then each service's name, rules and routes. A delayed update is ignored.
 * The legacy iptables needs /run for its lock.
 */
const updateScript = `
mkdir -p /state /run && cd /state && exec 9<. && flock 9 || exit
at=$1
printf %s "$2" >restore; printf %s "$3" >base-rules; printf %s "$4" >base-routes
shift 4
while [ $# -gt 0 ]; do
  last=0; [ ! -f "$1.at" ] || read last <"$1.at"
  if [ "$last" -gt "$at" ]; then :
  elif [ -z "$2" ]; then rm -f "$1".{at,rules,routes}
  else echo "$at" >"$1.at"; printf %s "$2" >"$1.rules"; printf %s "$3" >"$1.routes"
  fi
  shift 3
done
bash restore changed && { compgen -G '*.rules' >/dev/null || echo empty; }`;

/** Prints what is wrong with the host, if anything is. Baton's own rules cannot overrule another table's policy. */
const checkScript = `
for program in nft:nftables ip:iproute2 iptables:iptables flock:util-linux; do
  command -v \${program%:*} >/dev/null || { echo "\${program%:*} is missing. Install \${program#*:} there"; exit 1; }
done
printf %s "$1" | nft --check -f - 2>/dev/null ||
  { echo "its nftables or kernel lacks what Baton's rules need. Upgrade to nftables 1.0 and Linux 5.11"; exit 1; }
nft list chains | while read -r kind family name rest; do
  [ "$kind" != table ] || table="$family $name"
  [[ $table != @(ip filter|ip6 *|bridge *) && "$name $rest" == hook\\ input\\ *policy\\ drop* ]] || continue
  nft list table $table | grep -qF ${REDIRECT_BLOCK} && continue
  echo "the nftables table $table drops input. Add this rule to its input chain: ip daddr ${REDIRECT_BLOCK} accept"
  exit 1
done`;

/** Its message is a clause about the host, with the next step. */
export class HostUnfitError extends EngineError {
  constructor(message: string) {
    super("refused", message);
  }
}

const run = (client: Client, id: string, script: string, args: string[]): ReturnType<typeof runCheck> =>
  runCheck(client, id, ["CMD", "/usr/bin/bash", "-c", script, "baton", ...args], timeoutMs);

/** Returns its id. */
export async function startRouter(client: Client): Promise<string> {
  const { id } = await runSystemContainer(client, {
    name: routerName,
    labels: { [roleLabel]: "router" },
    script: watchScript,
    attachments: [],
    options: { networkMode: "host", userns: "host", capAdd: ["NET_ADMIN", "NET_RAW"] },
  });
  return id;
}

/** Starts the router, and checks that the host can have VIPs. Returns its id. */
export async function startCheckedRouter(client: Client): Promise<string> {
  const id = await startRouter(client).catch(async (error: unknown) => {
    if (!isRefusal(error)) throw error;
    await removeSystemContainer(client, routerName);
    throw new HostUnfitError(`Docker cannot run the host's own programs in a container (${messageOf(error)})`);
  });
  const samples = [["192.0.2.2"], []].map((backends) => ({ address: "192.0.2.1", device: "lo", backends }));
  const { passed, output } = await run(client, id, checkScript, [baseRules + rulesOf("", samples, [1], false).rules]);
  if (passed) return id;
  if ((await inspectContainer(client, id))?.status !== "running") throw removedMeanwhile(routerName);
  await updateRouter(client, id, 0, {}).catch(() => removeSystemContainer(client, id));
  throw new HostUnfitError(oneLine(output));
}

/** Sets the rules of these services, in one step. Empty rules remove a service, and the last one the router. */
export async function updateRouter(
  client: Client,
  id: string,
  at: number,
  changes: Record<string, VipRules>,
): Promise<void> {
  const services = Object.entries(changes).flatMap(([service, { rules, routes }]) => [service, rules, routes]);
  const { passed, output } = await run(client, id, updateScript, [
    `${at}`,
    restoreScript,
    baseRules,
    baseRoutes,
    ...services,
  ]);
  if (!passed) throw unreachable(`The rules for calls between services could not be set: ${output}`);
  if (output.endsWith("empty")) await removeSystemContainer(client, id);
}

const usualPrograms = ["/usr/sbin/nft", "/usr/sbin/iptables"];

/** `isLocal` allows a guess from this host's own files, which saves starting a container. */
export async function findVipProblem(client: Client, isLocal: boolean): Promise<string | undefined> {
  if (isLocal && usualPrograms.every((path) => existsSync(path))) return undefined;
  try {
    await updateRouter(client, await startCheckedRouter(client), 0, {});
    return undefined;
  } catch (error) {
    if (error instanceof HostUnfitError) return error.message;
    throw error;
  }
}
