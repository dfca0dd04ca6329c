import { runInContext } from "node:vm";
import { TestEnvironment } from "jest-environment-node";

/** Built-ins that hot loops read, and that neither a test nor the fake clock replaces. */
const BUILT_INS = "Array, BigInt, Boolean, Error, JSON, Map, Math, Number, Object, Set, String, Symbol";

/**
 * Jest's Node environment, with fast access to the built-ins. In a `vm` context each read of a global goes through an
 * interceptor, which makes property tests several times slower. A constant of the same name is found before the global.
 */
export default class Environment extends TestEnvironment {
  override async setup() {
    await super.setup();
    runInContext(`const { ${BUILT_INS} } = globalThis;`, this.context!);
  }
}
