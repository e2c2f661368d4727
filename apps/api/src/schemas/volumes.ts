import { NodeName, volumePhases, volumeStates } from "@baton/core";
import { z } from "zod";

export const VolumePath = z.object({
  volume: z.string().regex(/^[a-zA-Z0-9][\w.-]{0,254}$/, "expected a volume's name in Docker, such as shop_data"),
});

export const VolumeNode = NodeName.optional().describe("The node that has it, if several have a volume of this name.");

export const VolumeOperation = z
  .object({
    id: z.string(),
    kind: z.enum(["backup", "restore", "move"]),
    volume: z.string(),
    volumes: z.array(z.string()).describe("With those that are tied to it, which a move takes along."),
    node: z.string(),
    to: z.string().optional().describe("For a move."),
    phase: z.enum(volumePhases),
    bytes: z.number().describe("Copied so far."),
    suspended: z.array(z.string()).describe("The services that it keeps stopped now."),
    waitingFor: z.string().optional(),
    heldMs: z.number().optional().describe("From the first stop until all services were ready again."),
    kept: z.array(z.string()).describe("The volumes that hold what it replaces."),
    failure: z.string().optional().describe("Why it failed, and what state it leaves."),
  })
  .meta({ id: "VolumeOperation" });
export type VolumeOperation = z.infer<typeof VolumeOperation>;

export const Volume = z
  .object({
    name: z.string(),
    node: z.string(),
    state: z.enum(volumeStates),
    copyOf: z.string().optional().describe("For a copy that has another name than its original."),
    stacks: z.array(z.string()),
    services: z.array(z.string()).describe("Those that mount it."),
    pinned: z.boolean().describe("It ties a slot to its node."),
    confirmed: z.boolean().describe("False if its node did not answer."),
    operation: VolumeOperation.optional(),
  })
  .meta({ id: "Volume" });
export type Volume = z.infer<typeof Volume>;

export const MoveVolumeRequest = z
  .strictObject({ node: VolumeNode, to: NodeName.optional().describe("By default Baton chooses.") })
  .meta({ id: "MoveVolumeRequest" });
export type MoveVolumeRequest = z.infer<typeof MoveVolumeRequest>;

/** What the API sends as text on the WebSocket of a backup or a restore. */
export type VolumeMessage =
  { operation: VolumeOperation } | { done: { bytes: number } } | { error: string; code: string };
