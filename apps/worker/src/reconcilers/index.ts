import { type WorkItem, workKey, type Store } from "@baton/store";
import type { DueTime, NodeContext } from "../context.ts";
import { reconcileVolumeOperation } from "../volumes/reconcile.ts";
import { runVolumeStep } from "../volumes/step.ts";
import { lookUpImages } from "./images.ts";
import { reconcileNetworks } from "./networks.ts";
import { reconcileService } from "./service.ts";
import { reconcileStack } from "./stack.ts";
import { reconcileTask } from "./task.ts";
import { deliverNotice, type Webhook } from "./webhook.ts";

/** Work items that need nothing but the store. Any worker runs them. */
export async function runControlItem(store: Store, item: WorkItem, webhook?: Webhook): Promise<DueTime> {
  const options = { notifies: webhook !== undefined };
  if (item.kind === "stack") return reconcileStack(store, item.stack, options);
  if (item.kind === "webhook") return deliverNotice(store, webhook);
  if (item.kind === "volume") return reconcileVolumeOperation(store, item.operation);
  if (item.kind === "service") return reconcileService(store, item.service, options);
  throw new Error(`The item ${workKey(item)} belongs on a node's queue.`);
}

/** Work items for one node, run by the workers that reach its engine. */
export async function runNodeItem(context: NodeContext, item: WorkItem): Promise<DueTime> {
  if (item.kind === "task") return reconcileTask(context, item);
  if (item.kind === "vips") return void (await context.vips.reconcile());
  if (item.kind === "copy") return runVolumeStep(context, item);
  if (item.kind === "images") return lookUpImages(context, item);
  if (item.kind === "networks") return reconcileNetworks(context, item);
  throw new Error(`The item ${workKey(item)} belongs on the control queue.`);
}
