import { main as measure } from "../bench/edge.ts";
import { inOwnNetwork } from "./own-network.ts";

export const main = inOwnNetwork(measure);
