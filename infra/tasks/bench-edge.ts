export { main } from "../bench/edge.ts";
