// The steps that put a build on a host and start it.
import { CliError } from "../cli-error.ts";
import { print } from "../terminal/output.ts";
import { archiveOf, type Build } from "./build.ts";
import type { Probed } from "./join.ts";
import { installOfficialNode, officialNode, uploadClientNode } from "./node-runtime.ts";
import type { Plan } from "./plan.ts";
import { awaitUnits } from "./readiness.ts";

export interface Step {
  /** Printed in the plan, and again when the step begins. */
  title: string;
  run(): Promise<unknown>;
}

function nodeSteps({ host, facts }: Probed, { node }: Plan, env: NodeJS.ProcessEnv): Step[] {
  const official = (): Promise<void> => installOfficialNode(host, facts.arch, env);
  switch (node.source) {
    case "kept":
      return [];
    case "host":
      return [{ title: `Use the host's Node ${node.version}`, run: () => host.run("link_node", [node.path]) }];
    case "official":
      return [{ title: `Download Node ${node.version}, check its checksum and upload it`, run: official }];
    case "client":
      return [
        {
          title: `Upload this machine's Node ${node.version}`,
          async run(): Promise<void> {
            if (await uploadClientNode(host)) return;
            print(`It does not run there, so Node's official build ${officialNode.version} is used.`);
            await official();
          },
        },
      ];
  }
}

/** None of these touches a Baton that is running. */
export function uploadSteps(probed: Probed, plan: Plan, build: Build, env: NodeJS.ProcessEnv): Step[] {
  const { host } = probed;
  const packages = {
    title: `Install with apt-get: ${plan.packages.join(", ")}`,
    run: () => host.run("install_packages", plan.packages),
  };
  const upload = {
    title: `Upload Baton ${build.version} to /opt/baton`,
    run: () => host.run("receive_build", [build.id], archiveOf(build)),
  };
  return [
    ...(plan.packages.length > 0 ? [packages] : []),
    ...nodeSteps(probed, plan, env),
    ...(plan.needsUpload ? [upload] : []),
  ];
}

interface Activation {
  /** The new settings file, if it is to change. */
  settings?: () => string;
  isReady: () => Promise<boolean>;
}

/** Starts the units, or moves them to the build. If a new build does not get ready, the one before comes back. */
export function activateStep(
  { host, facts }: Probed,
  { units }: Pick<Plan, "units">,
  build: Build,
  { settings, isReady }: Activation,
): Step {
  const activate = async (id: string): Promise<string> =>
    (await host.run("activate", [id, Buffer.from(settings?.() ?? "").toString("base64"), ...units])).one("time") ?? "0";
  const previous = facts.units.length > 0 && facts.currentBuild !== build.id ? facts.currentBuild : undefined;
  return {
    title:
      facts.units.length > 0
        ? `Reload ${units.join(", ")} on this build; ports stay open and containers keep running`
        : `Start ${units.join(", ")} with systemd, as the user baton, now and at every boot`,
    async run(): Promise<void> {
      const since = await activate(build.id);
      try {
        await awaitUnits(host, units, since, isReady);
      } catch (error) {
        if (!previous || !(error instanceof CliError)) throw error;
        const outcome = await awaitUnits(host, units, await activate(previous), isReady).then(
          () => `The host is back on the build that it had, ${previous}.`,
          (again: Error) => `Going back to ${previous} did not help. ${again.message}`,
        );
        throw new CliError(`${error.message}\n${outcome}`, 1);
      }
    },
  };
}
