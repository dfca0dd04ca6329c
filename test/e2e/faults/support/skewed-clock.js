/** Preloaded into a pod: shifts its wall clock by the milliseconds in the file of its name, if there is one. */
import { existsSync, readFileSync } from "node:fs";

const file = `${process.env.SKEW_FOLDER}/${process.env.POD_NAME}`;
if (existsSync(file)) {
  const skewMs = Number(readFileSync(file, "utf8"));
  const TrueDate = Date;
  const now = () => TrueDate.now() + skewMs;
  globalThis.Date = new Proxy(TrueDate, {
    construct: (target, parts, subclass) =>
      Reflect.construct(target, parts.length > 0 ? parts : [now()], subclass),
    get: (target, name) => (name === "now" ? now : Reflect.get(target, name)),
  });
}
