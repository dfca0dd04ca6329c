import { testChanges, testCycles, testWaking } from "../../support/front-scenarios.ts";
import { useSandbox } from "../../support/index.ts";

const sb = useSandbox();
const stage = { sb, first: () => sb.shard("general"), second: () => sb.shard("canary") };

testWaking(stage);
testChanges(stage);
testCycles(stage, 8, 8);
