import { appImageName, appService } from "@baton/infra/bed";

/** `front` and `api` call each other, and `api` fails. `front` also calls `cache`, which has no VIP. */
export function callingServices(frontPort: number) {
  const calling = (...hosts: string[]) => {
    const calls = hosts.map((host) => `fetch("http://${host}").then((answer) => answer.text()).catch(() => {});`);
    return ["node", "--import", "/server.mjs", "-e", `setInterval(() => { ${calls.join("")} }, 500)`];
  };
  return {
    front: appService({ VERSION: "v1" }, { port: frontPort, command: calling("api", "cache") }),
    api: appService({ VERSION: "v1", STATUS: 500 }, { command: calling("front") }),
    cache: {
      image: appImageName,
      command: ["sleep", "1h"],
      stop_signal: "SIGKILL",
      deploy: { endpoint_mode: "dnsrr" },
    },
  };
}

/** A Compose file in which `db` has a volume, and is ready before `api` starts. */
export function databaseAndApi(VERSION: string, { fails = false } = {}): string {
  const service = (entrypoint: string[], monitor: string, keys: object) => {
    const deploy = { update_config: { monitor }, rollback_config: { monitor: "0s" } };
    return appService({ VERSION }, { entrypoint, healthcheck: undefined, stop_signal: "SIGKILL", deploy, ...keys });
  };
  const afterDb = { depends_on: { db: { condition: "service_healthy" } } };
  const db = service(["sleep", "1h"], "0s", { volumes: ["data:/data"] });
  const api = fails ? service(["false"], "3m", afterDb) : service(["sleep", "1h"], "0s", afterDb);
  return JSON.stringify({ services: { db, api }, volumes: { data: {} } });
}
