// Stands in for the worker's prober: the simulated nodes' addresses are made up, so nothing may be sent to them.
const passed = (): Promise<{ passed: boolean; output: string }> => Promise.resolve({ passed: true, output: "" });

export const networkProber = (): object => ({ host: "benchmark", accepts: passed, answers: passed });
