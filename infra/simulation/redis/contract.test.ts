import { storeContract } from "../../../packages/store/src/testing/contract.ts";
import { load } from "../bundle.ts";
import type * as subject from "../testing/store-subject.ts";

const { withSimulatedRedis } = await load<typeof subject>("store-contract", [], "testing/store-subject.ts");

storeContract(withSimulatedRedis);
