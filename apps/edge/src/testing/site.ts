import { routed, service, startProxy, targetOf } from "./edge.ts";
import { httpTask } from "./tasks.ts";

/** The address, and the table's entry, of a service that middlewares call. */
export const helperAddress = (path = "/") => ({ service: "helper", port: 9000, path });
export const helperEntry = (tasks, fields = {}) =>
  service({ service: "shop_helper", middlewarePorts: [{ target: 9000, targets: tasks.map(targetOf) }], ...fields });

/** An edge with one route, which has these middlewares. `others` are further entries of its table. */
export async function siteWith(middlewares, { task: given, answer, route = {}, others = [], ...options } = {}) {
  const task = given ?? (await httpTask(answer));
  const edge = startProxy(options);
  const entry = service({ routes: [routed([task], { middlewares, ...route })] });
  await edge.apply(entry, ...others);
  return { task, edge, entry, port: edge.ports.http, url: `http://127.0.0.1:${edge.ports.http}` };
}
