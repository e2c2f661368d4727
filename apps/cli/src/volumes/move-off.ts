interface Placed {
  name: string;
  node: string;
  pinned: boolean;
}

/**
 * Moves the volumes that tie slots to a node, one after another. `move` returns why it could not move one, and this
 * returns all those causes.
 */
export async function moveEachOff<Volume extends Placed>(
  node: string,
  list: () => Promise<Volume[]>,
  move: (volume: Volume) => Promise<string | undefined>,
): Promise<string[]> {
  const problems = new Map<string, string>();
  for (;;) {
    const staying = (await list()).filter((volume) => volume.node === node && volume.pinned);
    const next = staying.find(({ name }) => !problems.has(name));
    if (!next) return [...problems.values()];
    const problem = await move(next);
    if (problem) problems.set(next.name, problem);
  }
}
