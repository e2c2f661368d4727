import {
  EngineCredentials,
  limits,
  NodeName,
  NodeSettings,
  RegistryCredential,
  Replicas,
  ShortName,
  StackSpec,
  Template,
} from "@baton/core";
import { z } from "zod";

const MAX_EXPIRY_SECONDS = 365 * 86_400;

const Logins = z.record(z.string().max(255), RegistryCredential).describe("Registry logins, by registry.");

/** The engine refuses these too, but quotes the value, which would then be in events for every token to read. */
function checkEnvironments({ services }: StackSpec, context: z.RefinementCtx): void {
  for (const [service, { template }] of Object.entries(services)) {
    const path = ["services", service, "template", "environment"];
    const names = Object.keys(template.environment);
    const withNul = names.find((name) => template.environment[name]!.includes("\0"));
    if (names.some((name) => name === "" || /[=\0]/.test(name)))
      context.addIssue({ code: "custom", path, message: "expected each variable to have a name, with no '=' in it" });
    else if (withNul !== undefined)
      context.addIssue({ code: "custom", path: [...path, withNul], message: "expected a value with no NUL character" });
  }
}

export const DeployRequest = z
  .strictObject({
    spec: StackSpec.superRefine(checkEnvironments),
    prune: z
      .boolean()
      .default(false)
      .describe("Remove the services that `spec` lacks, once the release has succeeded."),
    expiresInSeconds: z
      .int()
      .positive()
      .max(MAX_EXPIRY_SECONDS, "expected at most 365 days")
      .nullable()
      .optional()
      .describe("Remove the stack this long after its last deploy. Unset keeps what it has, and null is never."),
    credentials: Logins.optional(),
  })
  .meta({ id: "DeployRequest" });
export type DeployRequest = z.input<typeof DeployRequest>;

export const UpdateRequest = z
  .strictObject({
    image: Template.shape.image.optional(),
    force: z.boolean().optional().describe("Replace the tasks even if nothing has changed."),
    credentials: Logins.optional(),
  })
  .refine(({ image, force }) => image !== undefined || force, "expected an image, or force")
  .meta({ id: "UpdateRequest" });
export type UpdateRequest = z.input<typeof UpdateRequest>;

export const LoginRequest = z.strictObject({ credentials: Logins }).meta({ id: "LoginRequest" });
export type LoginRequest = z.input<typeof LoginRequest>;

export const ScaleRequest = z
  .strictObject({
    replicas: z
      .record(ShortName, Replicas)
      .refine((counts) => Object.keys(counts).length > 0, "expected at least one service")
      .describe("By the service's name within the stack: `web`."),
  })
  .meta({ id: "ScaleRequest" });
export type ScaleRequest = z.input<typeof ScaleRequest>;

export const Expectation = z
  .strictObject({
    release: z.int().positive().describe("The stack's newest release."),
    steps: z
      .record(ShortName, z.int().positive())
      .optional()
      .describe(
        "By short name: the step, from 1, of every canary on trial that the action concerns. Unset accepts any.",
      ),
  })
  .meta({ id: "Expectation", description: "What an action was decided on. It is refused if the stack has moved on." });
export type Expectation = z.infer<typeof Expectation>;

const expected = Expectation.optional();

export const AbortRequest = z.strictObject({ expected }).meta({ id: "AbortRequest" });
export type AbortRequest = z.input<typeof AbortRequest>;

export const RollbackRequest = z
  .strictObject({ to: z.int().positive().optional(), expected })
  .meta({ id: "RollbackRequest" });
export type RollbackRequest = z.input<typeof RollbackRequest>;

export const PromoteRequest = z
  .strictObject({
    service: ShortName.optional().describe("Its name within the stack. Unset is every canary that is on trial."),
    full: z.boolean().optional().describe("Skip all the remaining steps."),
    expected,
  })
  .meta({ id: "PromoteRequest" });
export type PromoteRequest = z.input<typeof PromoteRequest>;

const chosenService = ShortName.optional().describe("Its name within the stack. Unset is the whole stack.");

export const LifecycleRequest = z.strictObject({ service: chosenService }).meta({ id: "LifecycleRequest" });
export type LifecycleRequest = z.input<typeof LifecycleRequest>;

export const RestartRequest = z
  .strictObject({
    service: chosenService,
    spread: z.boolean().optional().describe("Even the tasks out over the nodes."),
  })
  .meta({ id: "RestartRequest" });
export type RestartRequest = z.input<typeof RestartRequest>;

const LabelKey = z.string().regex(/^[^\s=\p{Cc}]{1,255}$/u, "expected up to 255 characters with no space or '='");
const Labels = z.record(LabelKey, z.string().max(1024));
const address = {
  address: z
    .string()
    .max(64)
    .optional()
    .describe("The IP address at which edges and workers on other hosts reach its tasks."),
  allowPublicAddress: z.boolean().optional(),
};

export const AddNodeRequest = z
  .strictObject({
    name: NodeName,
    endpoint: z.string().min(1).max(1024).describe("`unix://`, `tcp://` or `ssh://`."),
    ...address,
    role: NodeSettings.shape.role.optional(),
    labels: Labels.optional(),
    credentials: EngineCredentials.optional(),
  })
  .meta({ id: "AddNodeRequest" });
export type AddNodeRequest = z.input<typeof AddNodeRequest>;

export const UpdateNodeRequest = z
  .strictObject({
    ...address,
    role: NodeSettings.shape.role.optional(),
    availability: NodeSettings.shape.availability.optional(),
    addLabels: Labels.optional(),
    removeLabels: z.array(z.string()).optional(),
  })
  .meta({ id: "UpdateNodeRequest" });
export type UpdateNodeRequest = z.input<typeof UpdateNodeRequest>;

export const SecretRequest = z
  .strictObject({
    data: z
      .base64()
      .min(1, "expected at least one byte")
      .refine((data) => Buffer.byteLength(data, "base64") <= limits.contentBytes, "expected at most 1 MiB"),
    replace: z.boolean().default(false).describe("Overwrite another value of the same name."),
  })
  .meta({ id: "SecretRequest" });
export type SecretRequest = z.input<typeof SecretRequest>;
