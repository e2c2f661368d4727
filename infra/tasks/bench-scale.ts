import { main as measure } from "../bench/scale/scale.ts";
import { inOwnNetwork } from "./own-network.ts";

export const main = inOwnNetwork(measure);
