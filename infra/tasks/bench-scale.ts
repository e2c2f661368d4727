export { main } from "../bench/scale/scale.ts";
