import { type Job, jobKey, type Store } from "@baton/store";
import type { DueTime, NodeContext } from "../context.ts";
import { lookUpImages } from "./images.ts";
import { attendNetworks } from "./networks.ts";
import { attendService } from "./service.ts";
import { attendStack } from "./stack.ts";
import { attendTask } from "./task.ts";
import { deliverNotice, type Webhook } from "./webhook.ts";

/** Jobs that need nothing but the store. Any worker runs them. */
export async function attendControlJob(store: Store, job: Job, webhook?: Webhook): Promise<DueTime> {
  if (job.kind === "stack") return attendStack(store, job.stack, { notifies: webhook !== undefined });
  if (job.kind === "webhook") return deliverNotice(store, webhook);
  if (job.kind === "service") return attendService(store, job.service);
  throw new Error(`The job ${jobKey(job)} belongs on a node's queue.`);
}

/** Jobs for one node, run by the workers that reach its engine. */
export async function attendNodeJob(context: NodeContext, job: Job): Promise<DueTime> {
  if (job.kind === "task") return attendTask(context, job);
  if (job.kind === "images") return lookUpImages(context, job);
  if (job.kind === "networks") return attendNetworks(context, job);
  throw new Error(`The job ${jobKey(job)} belongs on the control queue.`);
}
