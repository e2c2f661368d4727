import type { EngineCredentials } from "@baton/core";
import { setAttachment } from "./containers/attachments.ts";
import { runCheck } from "./containers/check.ts";
import { createContainer } from "./containers/create.ts";
import { watchContainers } from "./containers/events.ts";
import { exec } from "./containers/exec.ts";
import { cpuTimeMs, inspectContainer, listContainers } from "./containers/inspect.ts";
import { removeContainer, setPaused, signalContainer, startContainer } from "./containers/lifecycle.ts";
import { readLogs, streamLogs } from "./containers/logs.ts";
import { createHook, runHook } from "./containers/hooks.ts";
import { fillVolume, locateVolume, unpackFiles } from "./containers/project-files.ts";
import { usageMeter } from "./containers/usage.ts";
import { measureDisk } from "./disk.ts";
import type { Engine } from "./engine.ts";
import type { EngineTools } from "./engine-tools.ts";
import { engineInfo, facts, startedAt } from "./facts.ts";
import { ensureImage, lookUpImage } from "./images/images.ts";
import { findImage, guardImage, keepImage, releaseImage, removePulledImage, unguardImage } from "./images/keeping.ts";
import { findLayers, loadImage, saveImage, summarizeImage, tagImage } from "./images/transfer.ts";
import { inventory } from "./inventory.ts";
import { inspectNetwork } from "./networks/inspect.ts";
import { ensureNetwork, listOwnNetworks, removeNetwork, removeNetworks } from "./networks/networks.ts";
import { joinSwarm, leadSwarm } from "./networks/swarm.ts";
import { Client } from "./transport/client.ts";
import { findVipProblem } from "./vips/router.ts";
import { syncVips } from "./vips/sync.ts";
import { startCopier } from "./volumes/copiers.ts";
import { guardVolumes } from "./volumes/removal.ts";
import { fenceVolumes, listMovedVolumes, volumeCalls } from "./volumes/volumes.ts";
import { attach } from "./containers/attach.ts";
import { connect } from "./containers/connect.ts";

/** Connects at the first call, so a bad endpoint or bad credentials are reported by that call. */
export function openEngine(endpoint: string, credentials: EngineCredentials = {}): Engine & EngineTools {
  const client = new Client(endpoint, credentials);
  return {
    ping: async () => void (await client.negotiate()),
    facts: () => facts(client),
    startedAt: () => startedAt(client),
    lookUpImage: (image, options) => lookUpImage(client, image, options),
    ensureImage: (image, options) => ensureImage(client, image, options),
    findImage: (pinned, fingerprint) => findImage(client, pinned, fingerprint),
    keepImage: (pinned, fingerprint) => keepImage(client, pinned, fingerprint),
    guardImage: (pinned, platform) => guardImage(client, pinned, platform),
    unguardImage: (pinned) => unguardImage(client, pinned),
    releaseImage: (pinned) => releaseImage(client, pinned),
    summarizeImage: (image) => summarizeImage(client, image),
    tagImage: (id, pin) => tagImage(client, id, pin),
    findLayers: (diffIds) => findLayers(client, diffIds),
    loadImage: (load, bytes) => loadImage(client, load, bytes),
    saveImage: (image) => saveImage(client, image),
    unpackFiles: (pin) => unpackFiles(client, pin),
    locateVolume: (name) => locateVolume(client, name),
    fillVolume: (request) => fillVolume(client, request),
    createHook: (id, hook) => createHook(client, id, hook),
    runHook: (hookId) => runHook(client, hookId),
    inspectNetwork: (name) => inspectNetwork(client, name),
    inventory: (query) => inventory(client, query),
    ensureNetwork: (request) => ensureNetwork(client, request),
    removeNetworks: (stack) => removeNetworks(client, stack),
    removeBridge: (stack, name) =>
      removeNetworks(client, stack, ({ Name, Driver }) => Name === name && Driver === "bridge"),
    async createContainer(request): Promise<string> {
      const id = await createContainer(client, request);
      const volumes = request.template.mounts.flatMap((mount) => (mount.type === "volume" && mount.source) || []);
      await guardVolumes(client, volumes);
      return id;
    },
    inspectContainer: (idOrName) => inspectContainer(client, idOrName),
    listContainers: (label) => listContainers(client, label),
    startContainer: (id) => startContainer(client, id),
    signalContainer: (id, signal) => signalContainer(client, id, signal),
    setPaused: (id, paused) => setPaused(client, id, paused),
    cpuTimeMs: (id) => cpuTimeMs(client, id),
    removeContainer: (id) => removeContainer(client, id),
    setAttachment: (id, attachment) => setAttachment(client, id, attachment),
    runCheck: (id, test, timeoutMs) => runCheck(client, id, test, timeoutMs),
    readLogs: (id, options) => readLogs(client, id, options),
    watchContainers: (label, onEvent, signal) => watchContainers(client, label, onEvent, signal),
    syncVips: (request) => syncVips(client, request),
    findVipProblem: (isLocal) => findVipProblem(client, isLocal),
    leadSwarm: (advertiseAddress) => leadSwarm(client, advertiseAddress),
    joinSwarm: (invitation, options) => joinSwarm(client, invitation, options),
    streamLogs: (request, signal) => streamLogs(client, request, signal),
    exec: (request, signal) => exec(client, request, signal),
    attach: (request, signal) => attach(client, request, signal),
    connect: (request, signal) => connect(client, request, signal),
    time: async () => Date.parse((await engineInfo(client)).SystemTime),
    measureUsage: usageMeter(client),
    measureDisk: (options) => measureDisk(client, options),
    listOwnNetworks: () => listOwnNetworks(client),
    removeNetwork: (network) => removeNetwork(client, network),
    removePulledImage: (pinned, keptIds) => removePulledImage(client, pinned, keptIds),
    ...volumeCalls(client),
    fenceVolumes: () => fenceVolumes(client),
    listMovedVolumes: () => listMovedVolumes(client),
    startCopier: (request, signal) => startCopier(client, request, signal),
    close: () => client.close(),
  };
}
