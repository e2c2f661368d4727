import type { Service } from "@baton/api/client";
import { type Command, InvalidArgumentError, Option } from "commander";
import { connect } from "../api/connect.ts";
import { retryBriefly } from "../api/retries.ts";
import { CliError } from "../cli-error.ts";
import { registryCredentials } from "../credentials/index.ts";
import { type ActionOptions, addActionOptions, addDryRunOptions, runAction, showPreview } from "../progress/actions.ts";
import { runChanges, type Submit } from "../progress/follow.ts";
import { addWaitOptions, type WaitOptions } from "../progress/waiting.ts";
import { addLifecycleCommands } from "./lifecycle.ts";
import { servicesNamed, shortName, unknownService } from "./names.ts";
import { each, parseName, parseRelease, withExamples } from "./usage.ts";

type Count = [service: string, replicas: number];

function parseCount(text: string): Count {
  const [, service, replicas] = /^(.+)=(\d{1,9})$/.exec(text) ?? [];
  if (service === undefined) throw new InvalidArgumentError("Give SERVICE=COUNT, such as shop_web=3.");
  return [parseName(service), Number(replicas)];
}

function findService(services: Service[], name: string): Service {
  const service = services.find((candidate) => candidate.name === name);
  if (!service) throw unknownService(name, services);
  return service;
}

function addScaleCommand(program: Command): void {
  const command = program
    .command("scale")
    .description("set how many replicas services have")
    .argument("<service=count...>", "a service's full name and its count", each(parseCount));
  addDryRunOptions(command).action(async (counts: Count[], options: ActionOptions) => {
    const client = connect();
    const services = await retryBriefly(() => client.services());
    const byStack = new Map<string, Record<string, number>>();
    for (const [name, count] of counts) {
      const service = findService(services, name);
      byStack.set(service.stack, { ...byStack.get(service.stack), [shortName(service)]: count });
    }
    if (options.dryRun) {
      for (const [stack, replicas] of byStack) await showPreview(client, stack, { kind: "scale", replicas }, options);
      return;
    }
    const calls = [...byStack].map(
      ([stack, replicas]): Submit =>
        (submitting) =>
          client.scale(stack, { replicas }, submitting),
    );
    await runChanges(client, options, ...calls);
  });
  withExamples(command, "scale shop_web=5", "scale --detach shop_web=2 shop_worker=0");
}

function addUpdateCommand(program: Command): void {
  const command = program
    .command("update")
    .description("roll a service to another image")
    .argument("<service>", "the service's full name", parseName)
    .option("--image <image>", "the image to run")
    .option("--force", "make a release that replaces its tasks even if nothing has changed")
    .addOption(new Option("--with-registry-auth", "as for Docker; Baton always sends registry logins").hideHelp());
  addWaitOptions(command).action(async (name: string, options: WaitOptions & { image?: string; force?: boolean }) => {
    const { image, force } = options;
    if (image === "") throw new CliError("--image is empty. Give an image, such as registry.example.com/web:2.", 2);
    if (image === undefined && !force)
      throw new CliError("Give --image IMAGE, or --force. To only restart it: baton restart SERVICE", 2);
    const client = connect();
    const service = findService(await retryBriefly(() => client.services()), name);
    const request = { image, force, credentials: await registryCredentials([image ?? service.image], process.env) };
    await runChanges(client, options, (submitting) => client.updateService(name, request, submitting));
  });
  withExamples(command, "update shop_web --image registry.example.com/web:2");
}

function addRollbackCommand(program: Command): void {
  const command = program
    .command("rollback")
    .description("bring an earlier release of a stack back")
    .argument("<stack>", "the stack's name", parseName)
    .option(
      "--to <release>",
      "the release's number (default: the last good one that differs from what runs)",
      parseRelease,
    );
  addActionOptions(command).action((stack: string, options: ActionOptions & { to?: number }) =>
    runAction(connect(), stack, { kind: "rollback", to: options.to }, options),
  );
  withExamples(command, "rollback shop --dry-run", "rollback shop", "rollback shop --to 12 --expect 14");
}

function addPromoteCommand(program: Command): void {
  const command = program
    .command("promote")
    .description("move a canary on to its next step")
    .argument("<stack|service>", "a service's full name, or a stack for all of its canaries", parseName)
    .option("--full", "skip all the remaining steps");
  addActionOptions(command).action(async (name: string, options: ActionOptions & { full?: boolean }) => {
    const client = connect();
    const first = servicesNamed(name, await retryBriefly(() => client.services()))[0]!;
    const service = first.stack === name ? undefined : shortName(first);
    await runAction(client, first.stack, { kind: "promote", service, full: options.full }, options);
  });
  withExamples(command, "promote shop_web", "promote --full shop", "promote shop_web --expect 5,web=1");
}

function addAbortCommand(program: Command): void {
  const command = program
    .command("abort")
    .description("take back the whole release that is under way")
    .argument("<stack|service>", "the stack, or any of its services", parseName);
  addActionOptions(command).action(async (name: string, options: ActionOptions) => {
    const client = connect();
    const { stack } = servicesNamed(name, await retryBriefly(() => client.services()))[0]!;
    await runAction(client, stack, { kind: "abort" }, options);
  });
  withExamples(command, "abort shop --dry-run", "abort shop");
}

function addRemoveCommand(program: Command): void {
  const command = program
    .command("rm")
    .description("drain and remove stacks, keeping their volumes")
    .argument("<stack...>", "a stack's name", each(parseName));
  addWaitOptions(command).action(async (stacks: string[], options: WaitOptions) => {
    const client = connect();
    const calls = [...new Set(stacks)].map(
      (stack): Submit =>
        (submitting) =>
          client.removeStack(stack, submitting),
    );
    await runChanges(client, options, ...calls);
  });
  withExamples(command, "rm shop");
}

export const changeCommands = [
  addScaleCommand,
  addUpdateCommand,
  addLifecycleCommands,
  addPromoteCommand,
  addAbortCommand,
  addRollbackCommand,
  addRemoveCommand,
];
