import { Argument, type Command } from "commander";

export const roles = ["api", "worker", "edge"] as const;
export type Role = (typeof roles)[number];

export interface ServeOptions {
  localNode: boolean;
}

export function addServeCommand(program: Command): void {
  program
    .command("serve")
    .description("run Baton: every role, with an embedded Redis unless BATON_REDIS_URL is set")
    .addArgument(new Argument("[role]", "run only this role").choices(roles))
    .option("--no-local-node", "do not register this machine's Docker engine as a node")
    .action(async (role: Role | undefined, options: ServeOptions) => {
      if (role) await (await import("./run-role.ts")).runRole(role, options, process.env);
      else await (await import("./supervisor.ts")).supervise(options, process.env);
    });
  program
    .command("share-redis", { hidden: true })
    .description("let other hosts reach the embedded Redis at BATON_REDIS_LISTEN, with BATON_REDIS_PASSWORD")
    .action(async () => (await import("./redis-gateway.ts")).shareRedis(process.env));
}
